"""Steps of behavior: the unit of rollouts, replay and clips."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rlhf.core.arrays import get_array_module

Array = NDArray[Any]


@dataclass(frozen=True)
class Transitions:
    """Every array has the same leading axes: none, (steps,), (steps, envs) or (pairs, 2, steps).

    Observations and actions are encoded by the task's `SpaceAdapter`.
    """

    observations: Array
    actions: Array
    next_observations: Array
    terminated: Array
    truncated: Array
    absorbing: Array  # padding after an episode's end
    true_rewards: Array  # for synthetic raters, metrics and the true-reward baseline only
    render_states: Array | None = None  # joint positions, a screen, or a compressed frame
    infos: Array | None = None  # the environment's, as JSON

    @classmethod
    def create(
        cls, observations: Array, actions: Array, next_observations: Array, terminated: Array
    ) -> Self:
        """Return transitions with no truncation, padding or true reward."""
        flags = np.zeros_like(terminated)
        zeros = flags.astype(np.float32)
        return cls(observations, actions, next_observations, terminated, flags, flags, zeros)

    @classmethod
    def stack(cls, items: Sequence[Self]) -> Self:
        return cls(**{name: np.stack([vars(t)[name] for t in items]) for name in items[0].arrays})

    @classmethod
    def concatenate(cls, items: Sequence[Self]) -> Self:
        names = items[0].arrays
        return cls(**{name: np.concatenate([vars(t)[name] for t in items]) for name in names})

    @property
    def arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @property
    def done(self) -> Array:
        return np.asarray(self.terminated | self.truncated)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(**{name: array[index] for name, array in self.arrays.items()})

    def replace_arrays(self, **arrays: Any) -> Self:
        return replace(self, **arrays)

    def split_among_envs(self, env_count: int, min_length: int = 1) -> Self:
        """(steps,) whole episodes -> (time, envs), each truncated at its end. Steps may recur."""
        step_count = len(self.terminated)
        indices = np.arange(max(min_length, -(-step_count // env_count)) * env_count) % step_count
        rollout = self[indices.reshape(env_count, -1).T]
        rollout.truncated[-1] = True
        return rollout

    def to_absorbing_state(self, mask: Any = ...) -> Self:
        """Return a copy whose `mask`ed steps stay at their next observation, with no action."""
        xp = get_array_module(self.terminated)
        arrays = {name: xp.asarray(array, copy=True) for name, array in self.arrays.items()}
        arrays["observations"][mask] = arrays["next_observations"][mask]
        for name in "actions", "true_rewards", "terminated", "truncated":
            arrays[name][mask] = 0
        arrays["absorbing"][mask] = True
        return type(self)(**arrays)
