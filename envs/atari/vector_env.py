"""Many copies of one game, played without end: no death or game over is signaled."""

from typing import Any

import ale_py.vector_env
import gymnasium as gym
import numpy as np

from rlhf.core.settings import Settings
from rlhf.core.transitions import Array
from rlhf.envs.atari.emulator import Emulator, make_base_env
from rlhf.envs.atari.task import FRAME_STACK, MAX_NOOPS, AtariTask
from rlhf.envs.base import StepResult, TaskVectorEnv


class AtariVectorEnv(TaskVectorEnv):
    """Recorded or scripted games use `Emulator`s. ale-py's vector environment steps the rest."""

    def __init__(
        self,
        task: AtariTask,
        env_count: int,
        recorded_count: int,
        sticky: float = 0,
        thread_count: int = 1,
    ) -> None:
        super().__init__(task, env_count)
        self._task, self._recorded_count = task, recorded_count
        local_count = env_count if task.script else recorded_count  # a script reads the RAM
        self._emulators = [Emulator(task, make_base_env(task, sticky)) for _ in range(local_count)]
        height, width = self._emulators[0].get_gray_screen().shape
        self._screens = np.empty((env_count, height, width), dtype=np.uint8)
        self._lives = np.zeros(env_count, dtype=int)
        self._native_rows = np.s_[local_count:]
        self._native: Any = None
        if native_count := env_count - local_count:
            # Whole, single screens: they are masked before resizing, and stacked across games.
            self._native = ale_py.vector_env.AtariVectorEnv(
                gym.spec(task.env_id).kwargs["game"],
                native_count,
                num_threads=min(thread_count, native_count),
                repeat_action_probability=sticky,
                autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
                img_height=height,
                img_width=width,
                stack_num=1,
                frameskip=task.action_repeat,
                noop_max=MAX_NOOPS,
                reward_clipping=False,
                use_fire_reset=False,
            )

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        seeds = np.random.default_rng(seed).integers(2**31, size=self.num_envs)
        rows = self._native_rows
        for emulator, emulator_seed in zip(self._emulators, seeds.tolist(), strict=False):
            emulator.reset(emulator_seed)
        if self._native:
            screens, info = self._native.reset(seed=seeds[rows])
            self._screens[rows], self._lives[rows] = screens[:, 0], info["lives"]
        self._read_emulators()
        frames = self._task.view.preprocess_screens(self._screens)
        self._observations = frames[:, None].repeat(FRAME_STACK, axis=1)
        return self._observations, {}

    def step(self, actions: Array) -> StepResult:
        rows, previous_lives = self._native_rows, self._lives.copy()
        points = np.zeros(len(actions))
        game_over, timed_out = np.zeros((2, len(actions)), dtype=bool)
        if self._native:
            self._native.send(actions[rows])
        for index, emulator in enumerate(self._emulators):
            points[index] = emulator.step(actions[index])
            if emulator.ale.game_over():
                game_over[index] = emulator.ale.game_over(with_truncation=False)
                timed_out[index] = not game_over[index]
                emulator.start_game()
        self._read_emulators()
        states = np.stack([e.get_render_state() for e in self._emulators[: self._recorded_count]])
        if self._native:
            screens, points[rows], game_over[rows], timed_out[rows], info = self._native.recv()
            self._screens[rows], self._lives[rows] = screens[:, 0], info["lives"]

        new_frames = self._task.view.preprocess_screens(self._screens)[:, None]
        self._observations = np.concatenate([self._observations[:, 1:], new_frames], axis=1)
        # A game without lives, such as Pong, ends for the winner too.
        died = (self._lives < previous_lives) | (game_over & (previous_lives > 0))
        infos = {"render_states": states, "scores": points, "games_over": game_over | timed_out}
        all_false = np.zeros_like(game_over)
        rewards = self._task.compute_true_reward(points, died)
        return self._observations, rewards, all_false, all_false, infos

    def _read_emulators(self) -> None:
        for index, emulator in enumerate(self._emulators):
            self._screens[index] = emulator.get_gray_screen()
            self._lives[index] = emulator.ale.lives()


def make_vector_env(task: AtariTask, settings: Settings) -> AtariVectorEnv:
    recorded_count = task.count_recorded_envs(settings)
    return AtariVectorEnv(task, settings.envs, recorded_count, settings.sticky, settings.core_count)
