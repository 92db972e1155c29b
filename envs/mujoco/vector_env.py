"""Many copies of a MuJoCo preset, stepped in a single call on a thread pool."""

from typing import Any

import numpy as np
from mujoco.batch import Batch

from rlhf.core.settings import Settings
from rlhf.core.transitions import Array
from rlhf.envs.base import StepResult, TaskVectorEnv
from rlhf.envs.mujoco.env import make_env
from rlhf.envs.mujoco.state import State
from rlhf.envs.mujoco.task import MujocoTask


class MujocoVectorEnv(TaskVectorEnv):
    """Matches `MujocoEnv` step for step."""

    def __init__(
        self, task: MujocoTask, env_count: int, episode_steps: int, thread_count: int = 1
    ) -> None:
        super().__init__(task, env_count)
        self._task, self._env = task, make_env(task)
        self.episode_steps = episode_steps  # a change applies from each environment's next reset
        self._batch = Batch(self._env.simulator.model, env_count, min(env_count, thread_count))
        self._state = State(self._env.simulator.model, self._batch)
        self._ctrl = self._batch.ctrl

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        indices = np.arange(self.num_envs)
        # First episodes differ in length, so that a rollout holds every stage of an episode.
        self._steps_left = self.episode_steps - indices * self.episode_steps // self.num_envs
        self._env.reset(seed=seed)
        return self._reset_envs(indices), {}

    def step(self, actions: Array) -> StepResult:
        previous_qpos = self._state.qpos.copy()
        self._ctrl[:] = actions
        self._batch.step(nstep=self._env.substeps)
        observations = self._task.compute_observation(self._state)
        rewards = self._task.compute_true_reward(self._state, previous_qpos)
        infos = {"final_obs": observations, "render_states": self._state.qpos.astype(np.float32)}
        self._steps_left -= 1
        if (truncated := self._steps_left == 0).any():
            self._steps_left[truncated] = self.episode_steps
            observations = self._reset_envs(np.flatnonzero(truncated))
        return observations, rewards, np.zeros_like(truncated), truncated, infos

    def _reset_envs(self, indices: Array) -> Array:
        self._batch.reset(indices, stage=0)
        for index in indices:
            self._env.reset()  # the base environment defines the initial state distribution
            self._state.qpos[index] = self._env.simulator.data.qpos
            self._state.qvel[index] = self._env.simulator.data.qvel
        if noise := self._task.reset_noise:
            for values in self._state.qpos, self._state.qvel:
                values[indices, 0] += self._env.np_random.uniform(-noise, noise, len(indices))
        self._batch.forward(indices)
        return self._task.compute_observation(self._state)


def make_vector_env(task: MujocoTask, settings: Settings) -> MujocoVectorEnv:
    episode_steps = task.count_steps(settings.get_restart_seconds(0))
    return MujocoVectorEnv(task, settings.envs, episode_steps, settings.core_count)
