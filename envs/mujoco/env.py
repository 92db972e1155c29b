"""A MuJoCo preset as an ordinary Gymnasium environment."""

import logging
from typing import Any, cast

import gymnasium as gym
import mujoco
import numpy as np

from rlhf.core.transitions import Array
from rlhf.envs.base import TaskEnv
from rlhf.envs.mujoco.state import State
from rlhf.envs.mujoco.task import MujocoTask


def _log_warning(message: str) -> None:
    if "settotalmass" not in message:  # HalfCheetah's model says this at every construction
        logging.getLogger("mujoco").warning(message)


# MuJoCo's own handler would leave a MUJOCO_LOG.TXT in the working directory.
mujoco.set_mju_user_warning(_log_warning)


class MujocoEnv(TaskEnv, gym.utils.RecordConstructorArgs):
    """The base simulator under a task's rules. Every episode runs to its full length."""

    task: MujocoTask

    def __init__(self, env: gym.Env[Array, Array], task: MujocoTask) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, task=task)
        super().__init__(env)
        self.task = task
        self.simulator = cast(Any, env.unwrapped)
        self.substeps: int = self.simulator.frame_skip * task.action_repeat
        self._state = State(self.simulator.model, self.simulator.data)
        self._steps_left = 0
        shape = task.compute_observation(self._state).shape
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.metadata = {**env.metadata, "render_fps": round(1 / task.decision_seconds)}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        self._steps_left = self.task.episode_steps
        return self.task.compute_observation(self._state), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        previous_qpos = self._state.qpos.copy()
        self.simulator.do_simulation(action, self.substeps)
        self._steps_left -= 1
        reward = float(self.task.compute_true_reward(self._state, previous_qpos))
        return self.task.compute_observation(self._state), reward, False, self._steps_left <= 0, {}

    def get_render_state(self) -> Array:
        return self._state.qpos.astype(np.float32)


def make_env(task: MujocoTask, render_mode: str | None = None, *_: object) -> MujocoEnv:
    base_env = gym.make(
        task.env_id, max_episode_steps=-1, disable_env_checker=True, render_mode=render_mode
    )
    return MujocoEnv(base_env, task)
