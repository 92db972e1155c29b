"""A stable-baselines3 `VecEnv` as a Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from rlhf.envs.spaces import MASK_KEY


def is_vec_env(value: object) -> bool:
    """Without importing stable-baselines3, which would load torch."""
    return any(base.__name__ == "VecEnv" for base in type(value).__mro__)


class VecEnvAdapter(VectorEnv[Any, Any, Any]):
    def __init__(self, vec_env: Any) -> None:
        self.venv, self.num_envs = vec_env, vec_env.num_envs
        self.metadata = {**vec_env.metadata, "autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space = vec_env.observation_space
        self.single_action_space = vec_env.action_space
        self.observation_space = batch_space(vec_env.observation_space, self.num_envs)
        self.action_space = batch_space(vec_env.action_space, self.num_envs)
        self.spec = vec_env.get_attr("spec", [0])[0]
        self._has_masks = vec_env.has_attr("action_masks")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.venv.seed(seed)
        return self.venv.reset(), self._read_masks()

    def step(self, actions: Any) -> Any:
        if not isinstance(actions, np.ndarray):
            actions = [*iterate(self.action_space, actions)]
        observations, rewards, done, infos = self.venv.step(actions)
        truncated = done & [bool(info.get("TimeLimit.truncated")) for info in infos]
        final = {"final_obs": [info.get("terminal_observation") for info in infos]}
        return observations, rewards, done & ~truncated, truncated, final | self._read_masks()

    def render(self) -> Any:
        return self.venv.get_images()

    def close_extras(self, **_: Any) -> None:
        self.venv.close()

    def _read_masks(self) -> dict[str, Any]:
        return {MASK_KEY: self.venv.env_method("action_masks")} if self._has_masks else {}
