"""What raters see of a planar robot, which observations give only through joint angles."""

from collections.abc import Callable
from typing import Any, cast

import mujoco
import numpy as np

from rlhf.core.arrays import convert_constant, get_array_module
from rlhf.core.transitions import Array
from rlhf.envs.mujoco.env import make_env
from rlhf.envs.mujoco.observations import STATE_DECODERS
from rlhf.envs.mujoco.state import State
from rlhf.envs.mujoco.task import MujocoTask

_SAMPLE_COUNT = 100  # more than twice the bodies, so that they determine the weights
_SLIDE_COUNT = 2  # the first joints, along the plane's axes; all others are hinges


class PlanarKinematics:
    """Forward kinematics for batches, without a simulator call for each state.

    The position of any point is linear in the root's position and in the sines and cosines of the
    bodies' angles, so the weights are solved for exactly from random states.
    """

    def __init__(self, model: Any) -> None:
        angle_weights = np.zeros((model.nq, model.nbody), np.float32)
        for body in range(1, model.nbody):
            angle_weights[:, body] = angle_weights[:, model.body_parentid[body]]
            for joint in np.flatnonzero(model.jnt_bodyid == body):
                angle_weights[joint, body] += model.jnt_axis[joint].sum()
        self._angle_weights = angle_weights[_SLIDE_COUNT:]
        self._mass_shares = (model.body_mass / model.body_mass.sum()).astype(np.float32)[:, None]

        qpos, qvel = np.random.default_rng(0).uniform(-np.pi, np.pi, (2, _SAMPLE_COUNT, model.nq))
        data, heights, velocities = mujoco.MjData(model), [], []
        for state in zip(qpos, qvel, strict=True):
            data.qpos, data.qvel = state
            mujoco.mj_forward(model, data)
            mujoco.mj_subtreeVel(model, data)
            centers, extents = State(model, data).measure_capsules()
            heights.append(np.concatenate([centers - extents, centers + extents]))
            velocities.append(model.jnt_axis[:_SLIDE_COUNT] @ data.subtree_linvel[1])
        hinges = qpos[:, _SLIDE_COUNT:]
        self._height_weights = _solve(self._compute_height_basis(qpos[:, 1:]), heights)
        self._velocity_weights = _solve(self._compute_velocity_basis(hinges, qvel), velocities)

    def compute_clearances(self, poses: Array) -> Array:
        """(..., nq - 1) positions without x -> (..., limbs + 1): each clearance, and the least."""
        xp, limb_count = get_array_module(poses), self._height_weights.shape[1] // 2
        heights = _multiply(self._compute_height_basis(poses), self._height_weights)
        clearances = xp.minimum(heights[..., :limb_count], heights[..., limb_count:])
        return cast(Array, xp.concatenate([clearances, xp.amin(clearances, -1)[..., None]], -1))

    def compute_motion(self, hinges: Array, qvel: Array) -> Array:
        """Return (..., 3): the velocity of the center of mass, and the bodies' mean spin."""
        velocity = _multiply(self._compute_velocity_basis(hinges, qvel), self._velocity_weights)
        spin = _multiply(qvel[..., _SLIDE_COUNT:], self._angle_weights @ self._mass_shares)
        return cast(Array, get_array_module(qvel).concatenate([velocity, spin], -1))

    def _compute_height_basis(self, poses: Array) -> Array:
        xp = get_array_module(poses)
        angles = _multiply(poses[..., 1:], self._angle_weights)  # the world's gives a constant
        return cast(Array, xp.concatenate([poses[..., :1], xp.sin(angles), xp.cos(angles)], -1))

    def _compute_velocity_basis(self, hinges: Array, qvel: Array) -> Array:
        xp, angles = get_array_module(qvel), _multiply(hinges, self._angle_weights)
        spins = _multiply(qvel[..., _SLIDE_COUNT:], self._angle_weights)
        parts = [qvel[..., :_SLIDE_COUNT], xp.sin(angles) * spins, xp.cos(angles) * spins]
        return cast(Array, xp.concatenate(parts, -1))


def make_feature_function(task: MujocoTask) -> Callable[[Array], Array] | None:
    if not (decode_state := STATE_DECODERS.get(task.observation)):
        return None
    with make_env(task) as env:
        model = env.unwrapped.model  # type: ignore[attr-defined]
    if model.nq != model.nv:  # a free joint
        return None
    kinematics = PlanarKinematics(model)

    def derive_features(observations: Array) -> Array:
        xp, (positions, qvel) = get_array_module(observations), decode_state(observations, model.nq)
        motion = kinematics.compute_motion(positions[..., _SLIDE_COUNT - model.nq :], qvel)
        if positions.shape[-1] == model.nq - _SLIDE_COUNT:  # it has no height
            return motion
        return cast(Array, xp.concatenate([kinematics.compute_clearances(positions), motion], -1))

    return derive_features


def _solve(basis: Array, targets: list[Array]) -> Array:
    return np.asarray(np.linalg.lstsq(basis, np.stack(targets))[0], np.float32)


def _multiply(values: Array, weights: Array) -> Array:
    return cast(Array, values @ convert_constant(weights, values))
