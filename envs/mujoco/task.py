"""The task class of MuJoCo presets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlhf.core.settings import Settings
from rlhf.core.transitions import Array
from rlhf.envs.base import Task
from rlhf.envs.mujoco.gl import load_mujoco
from rlhf.envs.mujoco.state import State


@dataclass(frozen=True)
class Camera:
    distance: float
    height: float  # of the look-at point, unless the robot would leave the frame
    elevation: float = -10
    follows: bool = True  # moves with the robot along the floor
    shows_floor: bool = True

    @property
    def is_side_view(self) -> bool:
        return self.elevation > -20


@dataclass(frozen=True)
class Marker:
    """A sphere that is drawn on the robot, and leaves a trail. It is not simulated."""

    body: str
    position: tuple[float, float, float]  # in that body's frame
    radius: float
    is_head: bool = True  # has eyes, which face the body's x axis


@dataclass(frozen=True, kw_only=True)
class MujocoTask(Task):
    package = "rlhf.envs.mujoco"
    clip_format = "poses"
    reward_network = "mlp"
    scales_returns = True

    camera: Camera
    marker: Marker
    observation: Callable[[State], list[Array]]
    script: Callable[[State, Array], Any]
    reset_noise: float = 0  # in training, on the first joint's position and velocity

    def compute_observation(self, state: State) -> Array:
        return np.concatenate(self.observation(state), axis=-1, dtype=np.float32)

    def compute_true_reward(self, state: State, previous_qpos: Array) -> Array:
        """Count it once per base step, so that returns do not depend on `action_repeat`."""
        rates = (state.qpos - previous_qpos) / self.decision_seconds
        return np.asarray(self.action_repeat * self.script(state, rates), dtype=np.float32)

    def make_feature_function(self) -> Any:
        return self._import("kinematics:make_feature_function")(self)

    def count_recorded_envs(self, settings: Settings) -> int:
        return settings.envs

    def update_vector_env(self, env: Any, settings: Settings, step: int) -> None:
        env.episode_steps = self.count_steps(settings.get_restart_seconds(step))

    def _import(self, path: str) -> Any:
        load_mujoco()
        return super()._import(path)
