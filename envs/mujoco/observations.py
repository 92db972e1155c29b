"""Observation functions. Each returns the arrays that are concatenated into an observation."""

from collections.abc import Callable

import numpy as np

from rlhf.core.arrays import get_array_module
from rlhf.core.transitions import Array
from rlhf.envs.mujoco.state import State, compute_hopper_spins


def observe_cheetah(state: State) -> list[Array]:
    return [state.qpos[..., 1:], state.qvel]


def observe_without_xy(state: State) -> list[Array]:
    """For a robot that moves in both x and y."""
    return [state.qpos[..., 2:], state.qvel]


def observe_with_contacts(state: State) -> list[Array]:
    """The torso's angle as sine and cosine, since it grows with every turn, and floor contacts."""
    height, pitch, joints = state.qpos[..., 1:2], state.qpos[..., 2:3], state.qpos[..., 3:]
    return [height, np.sin(pitch), np.cos(pitch), joints, state.qvel, state.detect_contacts()]


def observe_with_limb_state(state: State) -> list[Array]:
    """Add each limb's height and angular velocity, to learn rotation from few noisy labels."""
    return [
        *observe_with_contacts(state),
        state.compute_clearances(),
        compute_hopper_spins(state.qvel)[..., 1:],
    ]


def observe_reacher(state: State) -> list[Array]:
    arm, target = state.qpos[..., :2], state.qpos[..., 2:]
    offset = state.xpos[..., -2, :2] - state.xpos[..., -1, :2]
    return [np.cos(arm), np.sin(arm), target, state.qvel[..., :2], offset]


def observe_pendulum(state: State) -> list[Array]:
    return [state.qpos, state.qvel]


def observe_double_pendulum(state: State) -> list[Array]:
    cart, poles = state.qpos[..., :1], state.qpos[..., 1:]
    rail_force = state.qfrc_constraint[..., :1]
    return [cart, np.sin(poles), np.cos(poles), state.qvel.clip(-10, 10), rail_force.clip(-10, 10)]


def _decode_state(observations: Array, size: int) -> tuple[Array, Array]:
    return observations[..., :-size], observations[..., -size:]


def _decode_sine_state(observations: Array, size: int) -> tuple[Array, Array]:
    xp = get_array_module(observations)
    pitch = xp.arctan2(observations[..., 1:2], observations[..., 2:3])
    positions = xp.concatenate([observations[..., :1], pitch, observations[..., 3:size]], -1)
    return positions, observations[..., size : 2 * size]


# By observation function: (observations, joint count) -> the observed positions, and velocities.
STATE_DECODERS: dict[Callable[[State], list[Array]], Callable[..., tuple[Array, Array]]] = {
    observe_cheetah: _decode_state,
    observe_without_xy: _decode_state,
    observe_with_contacts: _decode_sine_state,
    observe_with_limb_state: _decode_sine_state,
}
