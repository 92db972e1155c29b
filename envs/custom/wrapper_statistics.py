"""The running statistics of wrappers such as `NormalizeObservation`.

A run fixes them. If they drifted, labeled clips would lose their meaning, each copy would scale
its observations differently, and the policy would not work in a new environment.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlhf.core.errors import UserError
from rlhf.envs.custom.sb3_vec_env import is_vec_env

# An object holds running statistics if it has a numeric attribute of each of these kinds.
_MEAN, _SPREAD, _COUNT = (
    re.compile(rf"(.*_)?({names})", re.IGNORECASE)
    for names in ("mean", "var|variance|std|m2", "count|n")
)


class FrozenStatistics:
    """`values` has one entry for each of `list_holders(env)`."""

    def __init__(self, env: Any, values: Sequence[Mapping[str, Any]]) -> None:
        holders = list_holders(env) if values else []
        if len(holders) != len(values):
            raise UserError(
                f"The run's environment had {len(values)} wrappers with running statistics, and "
                f"this one has {len(holders)}. Wrap it as in training."
            )
        self._entries = [
            (holder, name, np.array(value))
            for holder, attributes in zip(holders, values, strict=True)
            for name, value in attributes.items()
            if name in _list_attributes(holder)
        ]

    def restore_values(self) -> None:
        for holder, name, value in self._entries:
            setattr(holder, name, value.copy() if value.ndim else value.item())


class FreezeStatistics(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], values: Sequence[Mapping[str, Any]]) -> None:
        super().__init__(env)
        self._statistics = FrozenStatistics(env, values)
        self._statistics.restore_values()

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._statistics.restore_values()
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        self._statistics.restore_values()
        return self.env.step(action)


def list_layers(env: Any) -> Iterator[Any]:
    """Yield `env`, and each environment that it wraps."""
    while isinstance(env, gym.Env | gym.vector.VectorEnv) or is_vec_env(env):
        yield env
        env = vars(env).get("env", vars(env).get("venv"))


def list_holders(env: Any) -> list[Any]:
    """Return the wrappers, and their attributes, that hold running statistics."""
    wrappers = [*list_layers(env)][:-1]
    values = [x for each in wrappers for x in (each, *vars(each).values())]
    values += [
        x for each in values if type(each) is dict for x in each.values()
    ]  # one for each key
    candidates = {id(value): value for value in values}
    return [
        candidate
        for candidate in candidates.values()
        if all(
            any(map(pattern.fullmatch, _list_attributes(candidate)))
            for pattern in (_MEAN, _SPREAD, _COUNT)
        )
    ]


def read_statistics(holder: Any) -> dict[str, Any]:
    return {name: np.asarray(vars(holder)[name]).tolist() for name in _list_attributes(holder)}


def count_samples(holder: Any) -> float:
    values = read_statistics(holder)
    return float(max(np.max(values[name]) for name in filter(_COUNT.fullmatch, values)))


def _list_attributes(holder: Any) -> list[str]:
    return [
        name
        for name, value in getattr(holder, "__dict__", {}).items()
        if isinstance(value, int | float | np.number | np.ndarray) and not isinstance(value, bool)
        if any(pattern.fullmatch(name) for pattern in (_MEAN, _SPREAD, _COUNT))
    ]
