"""One emulator, with the color screen and the RAM that ale-py's vector environment lacks."""

from typing import Any

import ale_py
import gymnasium as gym
import numpy as np

from rlhf.core.transitions import Array
from rlhf.envs.atari.task import MAX_NOOPS, AtariTask

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or each emulator prints a banner


class Emulator:
    def __init__(self, task: AtariTask, base_env: Any) -> None:
        self._task, self._base_env, self.ale = task, base_env, base_env.unwrapped.ale
        self._actions = self.ale.getMinimalActionSet()
        self._gray_screens = np.zeros((2, *self.ale.getScreenDims()), dtype=np.uint8)
        self._color_screens = np.zeros((*self._gray_screens.shape, 3), dtype=np.uint8)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._base_env.reset(seed=seed, options=options)
        self.start_game()

    def start_game(self) -> None:
        self.ale.reset_game()
        for _ in range(self._base_env.np_random.integers(MAX_NOOPS + 1)):
            self.ale.act(0)
        self._capture_screen(0)
        self._capture_screen(1)

    def step(self, action: int) -> float:
        """Take one decision. Return the score gained, or the task's script if it has one."""
        points = 0.0
        for frames_left in reversed(range(self._task.action_repeat)):
            points += self.ale.act(self._actions[action])
            if frames_left < 2:
                self._capture_screen(1 - frames_left)
        return self._task.script(self.ale.getRAM()) if self._task.script else points

    def get_gray_screen(self) -> Array:
        """Return the maximum of the last two screens, as the vector environment does."""
        return np.asarray(np.maximum(*self._gray_screens))

    def get_render_state(self) -> Array:
        return self._task.view.merge_screens(self._gray_screens, self._color_screens)

    def _capture_screen(self, buffer_index: int) -> None:
        self.ale.getScreenGrayscale(self._gray_screens[buffer_index])
        self.ale.getScreenRGB(self._color_screens[buffer_index])


def make_base_env(
    task: AtariTask, sticky: float, render_mode: str | None = None
) -> gym.Env[Array, Any]:
    return gym.make(
        task.env_id,
        frameskip=1,
        repeat_action_probability=sticky,
        disable_env_checker=True,
        render_mode=render_mode,
    )
