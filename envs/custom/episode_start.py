"""The state of the random generators from which an episode starts."""

import random
from typing import Any, NamedTuple

import numpy as np

from rlhf.envs.custom.env import CustomEnv
from rlhf.envs.custom.wrapper_statistics import list_layers

_GENERATOR_TYPES = np.random.Generator, np.random.RandomState, random.Random


class EpisodeStart(NamedTuple):
    """An episode after the first has no `reset_seed`, which some environments treat specially."""

    reset_seed: int | None
    global_seed: int | None = None
    generator_states: tuple[Any, ...] = ()


def begin_episode(env: CustomEnv, start: EpisodeStart, restores: bool = False) -> Any:
    """Reset `env`, and return its observation. Only a replay `restores` the generators."""
    if start.global_seed is not None:
        env.task.recipe.seed_globals(start.global_seed)
    if start.reset_seed is not None:
        env.observation_space.seed(start.reset_seed)
        env.action_space.seed(start.reset_seed)
    if restores:
        states = dict(start.generator_states)
        for key, generator in _find_generators(env).items():
            if key in states:
                _set_state(generator, states[key])
    return env.start_episode(start.reset_seed)[0]


def read_generator_states(env: CustomEnv) -> tuple[Any, ...]:
    return tuple((key, _get_state(value)) for key, value in _find_generators(env).items())


def _find_generators(env: CustomEnv) -> dict[tuple[int, str], Any]:
    holders = [*list_layers(env), env.observation_space, env.action_space]
    # `np_random` is a property, which shimmy overrides.
    namespaces = [{"np_random": env.unwrapped.np_random}, *map(vars, holders)]
    return {
        (index, name): value
        for index, namespace in enumerate(namespaces)
        for name, value in namespace.items()
        if isinstance(value, _GENERATOR_TYPES)
    }


def _get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)
