"""One copy of a user's environment in a worker, for evaluations and videos."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlhf.core.task_spec import TaskSpec
from rlhf.core.transitions import Array
from rlhf.envs.base import TaskEnv
from rlhf.envs.custom.env import Step, open_env
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.custom.task import CustomTask


class IsolatedEnv(TaskEnv):
    """Its infos are empty, since they need not be picklable."""

    def __init__(self, task: CustomTask, record: bool) -> None:
        super().__init__(gym.Env())
        self.task, self.has_reward, self._record, self._mask = task, False, record, None
        self.observation_space = task.spaces.observation_space
        self.action_space = task.spaces.action_space
        self._worker = task.launcher.start_worker("an episode")
        try:
            self._worker.call_method("create", _ServedEnv, task.spec, record)
        except BaseException:
            self.close()
            raise

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, self._mask = self._worker.call_method("reset", seed, options)
        return observation, {}

    def step(self, action: Any) -> Step:
        result, self._mask, self.has_reward = self._worker.call_method("step", action)
        return *result, {}  # type: ignore[return-value]

    def close(self) -> None:
        self._worker.close()

    def get_action_mask(self) -> Array | None:
        return self._mask

    def get_render_state(self) -> Array:
        return np.array(self._worker.call_method("render") if self._record else b"", dtype=object)


class _ServedEnv:
    def __init__(self, recipe: EnvRecipe, spec: TaskSpec, record: bool) -> None:
        self._env = open_env(recipe, spec, record)
        self.render, self.close = self._env.capture_frame, self._env.close

    def reset(self, seed: int | None, options: Any) -> tuple[Any, Array | None]:
        return self._env.reset(seed=seed, options=options)[0], self._env.get_action_mask()

    def step(self, action: Any) -> tuple[Any, Array | None, bool]:
        result = self._env.step(action)[:4]
        mask = None if any(result[2:]) else self._env.get_action_mask()
        return result, mask, self._env.has_reward
