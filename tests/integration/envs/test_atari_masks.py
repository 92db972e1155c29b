"""What each preset's view masks and keeps, on the screens of the real games."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest

import rlhf

# RAM addresses of displayed values, each with two values that are drawn differently.
SCORES = {
    "beamrider": {9: (0, 0x88), 10: (0, 0x88), 11: (0, 0x88), 3: (15, 8)},
    "breakout": {76: (0, 8), 77: (0, 0x88)},
    "pong": {13: (0, 18), 14: (0, 18)},
    "qbert": {89: (0, 8), 90: (0, 0x88), 91: (0, 0x88)},
    "seaquest": {56: (0, 0x88), 57: (0, 0x88), 58: (0, 0x88)},
    "spaceinvaders": {102: (0, 0x88), 104: (0, 0x88)},
    "enduro": {40: (0, 0x88), 43: (0x11, 0x88), 44: (0, 1)},
}
LIVES = {
    "beamrider": {5: (1, 5)},
    "breakout": {57: (3, 5)},
    "qbert": {8: (0, 4)},
    "seaquest": {59: (1, 6)},
    "spaceinvaders": {73: (2, 3)},
}


@cache
def sample_emulator_states(name):
    """Return an environment, and its emulator's state at every 20th of 280 random steps."""
    env, states = rlhf.make_env(name), []
    env.reset(seed=0), env.action_space.seed(0)
    for step in range(280):
        env.step(env.action_space.sample())
        if step % 20 == 0:
            states.append(env.unwrapped.ale.cloneState())
    return env, states


def detect_differences(name, ram_values):
    """Return whether the two values ever change the (screen, observation, render state)."""
    env, states = sample_emulator_states(name)
    ale, differs = env.unwrapped.ale, np.zeros(3, dtype=bool)
    for state in states:
        outputs = []
        for index in 0, 1:
            ale.restoreState(state)
            for address, values in ram_values.items():
                ale.setRAM(address, values[index])
            observation = [env.step(0)[0] for _ in range(4)][-1]
            outputs.append(deepcopy([ale.getScreenRGB(), observation[-1], env.get_render_state()]))
        differs |= [not np.array_equal(*pair) for pair in zip(*outputs, strict=True)]
    return differs.tolist()


@pytest.mark.parametrize(
    ("name", "ram_values"),
    [*SCORES.items(), *LIVES.items()],
    ids=[*(f"{name}-score" for name in SCORES), *(f"{name}-lives" for name in LIVES)],
)
def test_score_and_lives_are_masked(name, ram_values):
    assert detect_differences(name, ram_values) == [True, False, False]


@pytest.mark.parametrize(
    ("name", "ram_values"),
    [
        ("seaquest", {102: (20, 60)}),
        ("seaquest", {62: (0, 4)}),
        ("beamrider", {83: (1, 3)}),
        ("spaceinvaders", {30: (40, 100)}),
    ],
    ids=["oxygen", "divers", "torpedoes", "saucer"],
)
def test_gameplay_information_is_not_masked(name, ram_values):
    assert detect_differences(name, ram_values) == [True, True, True]
