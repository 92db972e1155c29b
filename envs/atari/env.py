"""An Atari preset as an ordinary Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlhf.core.transitions import Array
from rlhf.envs.atari.emulator import Emulator, make_base_env
from rlhf.envs.atari.task import FRAME_STACK, AtariTask
from rlhf.envs.base import TaskEnv


class AtariEnv(TaskEnv, gym.utils.RecordConstructorArgs):
    """An episode is a whole game, and the reward is its real score. Observations mask that."""

    task: AtariTask

    def __init__(self, env: gym.Env[Array, Any], task: AtariTask) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, task=task)
        super().__init__(env)
        self.task = task
        self._emulator = Emulator(task, env)
        self._stack = self._get_frame().repeat(FRAME_STACK, axis=0)
        self.observation_space = gym.spaces.Box(0, 255, self._stack.shape, np.uint8)
        self.metadata = {**env.metadata, "render_fps": round(1 / task.decision_seconds)}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        self._emulator.reset(seed, options)
        self._stack = self._get_frame().repeat(FRAME_STACK, axis=0)
        return self._stack, {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reward, ale = self._emulator.step(int(action)), self._emulator.ale
        self._stack = np.concatenate([self._stack[1:], self._get_frame()])
        return self._stack, reward, ale.game_over(with_truncation=False), ale.game_truncated(), {}

    def get_render_state(self) -> Array:
        return self._emulator.get_render_state()

    def _get_frame(self) -> Array:
        return self.task.view.preprocess_screens(self._emulator.get_gray_screen()[None])


def make_env(task: AtariTask, render_mode: str | None, sticky: float, *_: object) -> AtariEnv:
    return AtariEnv(make_base_env(task, sticky, render_mode), task)
