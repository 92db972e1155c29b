"""A clip, as rater functions and query selectors get it."""

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rlhf.core.transitions import Array, Transitions
from rlhf.envs.base import Task


class RatedClip:
    """Each attribute has one row per step, and is decoded on first use.

    A clip is shorter than usual if its episode ended early.
    """

    def __init__(
        self, task: Task, load_transitions: Callable[[], Transitions], rewards: Array | None = None
    ) -> None:
        self._task, self._load_transitions, self._rewards = task, load_transitions, rewards

    @cached_property
    def observations(self) -> Any:
        """Those after each action. A dictionary or tuple of arrays, if the space is one."""
        return self._task.spaces.decode_observations(self._steps.next_observations)

    @cached_property
    def actions(self) -> Any:
        return self._task.spaces.decode_actions(self._steps.actions)

    @property
    def rewards(self) -> Array:
        """The environment's, or the script's."""
        return self._steps.true_rewards if self._rewards is None else self._rewards

    @property
    def terminated(self) -> bool:
        return bool(self._steps.terminated.any())

    @cached_property
    def infos(self) -> list[dict[str, Any]]:
        """Those of a user's environment, with arrays as lists. A preset's are empty."""
        texts = self._steps.infos
        return [{} for _ in self.rewards] if texts is None else [*map(json.loads, texts)]

    @cached_property
    def frames(self) -> Array:
        """(steps, height, width, 3) uint8. A user's environment needs `record_frames`."""
        states = self._steps.arrays["render_states"]
        return np.stack([*self._task.make_renderer().render_frames(states)])

    @cached_property
    def _steps(self) -> Transitions:
        padded = self._load_transitions()
        return padded[~padded.absorbing]
