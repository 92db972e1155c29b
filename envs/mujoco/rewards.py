"""The scripted true rewards, by which synthetic raters compare clips.

Each takes the state after a decision and the mean rate of every joint during it. None has a
torque cost, which a rater could not see; height and angle terms replace terminations.
"""

from typing import Any

import numpy as np

from rlhf.core.transitions import Array
from rlhf.envs.mujoco.state import State, compute_hopper_spins

_X, _HEIGHT = 0, 1  # the root joints of a planar robot
_CHEETAH_RAISED_LIMBS = [0, 1, 2, 5, 6, 7]  # every limb but the back shin and foot


def compute_forward_reward(state: State, rates: Array) -> Any:
    return rates[..., _X]


def compute_hopper_reward(state: State, rates: Array) -> Any:
    return rates[..., _X] + state.qpos[..., _HEIGHT] - 1


def compute_walker_reward(state: State, rates: Array) -> Any:
    return rates[..., _X] + state.qpos[..., _HEIGHT] - 2


def compute_ant_reward(state: State, rates: Array) -> Any:
    return rates[..., _X] + state.qpos[..., 2] - 1.2


def compute_reacher_reward(state: State, rates: Array) -> Any:
    return -np.linalg.norm(state.xpos[..., -2, :] - state.xpos[..., -1, :], axis=-1)


def compute_pendulum_reward(state: State, rates: Array) -> Any:
    return -(state.qpos[..., 1] ** 2)


def compute_double_pendulum_reward(state: State, rates: Array) -> Any:
    return 10 * (state.site_xpos[..., 0, 2] - 1)


def compute_backflip_reward(state: State, rates: Array) -> Any:
    """Backward spin times the body's clearance, less a cost for landing on the ankle.

    The spin is the whole body's, since the torso can oscillate alone. A roll along the floor earns
    a fifth of a flip: with nothing, the agent would learn to stand still.
    """
    spin = compute_hopper_spins(rates)[..., :3].mean(axis=-1)
    torso, thigh, shin, foot = np.moveaxis(state.compute_clearances(), -1, 0)
    clearance = np.minimum(torso, thigh)
    is_on_ankle = (shin < 0.005) & (foot < 0.01) & (clearance > 0.2)
    form = np.interp(clearance, (-0.1, 0.4), (0, 1)) - is_on_ankle
    return np.interp(spin, (-0.5, 5), (0, 1)) * form


def compute_one_leg_reward(state: State, rates: Array) -> Any:
    """Forward speed up to 3 m/s, plus the minimum clearance of all limbs but the back leg."""
    clearance = state.compute_clearances()[..., _CHEETAH_RAISED_LIMBS].min(axis=-1)
    return rates[..., _X].clip(-3, 3) + 15 * clearance.clip(0, 0.3)
