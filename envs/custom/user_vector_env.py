"""What differs among users' own vector environments: their autoreset modes and their masks."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from rlhf.core.transitions import Array
from rlhf.envs.spaces import MASK_KEY, select_row


class VectorEnvView:
    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self._env, self._base_env = env, env.unwrapped
        self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        is_stock = SyncVectorEnv | AsyncVectorEnv
        # Vector wrappers, and environments that are vectorized natively, reset all or none.
        self.can_reset_some = self.mode == AutoresetMode.DISABLED or isinstance(env, is_stock)
        self._copies_have_masks = isinstance(self._base_env, is_stock) and all(
            self._base_env.call("has_wrapper_attr", "action_masks")
        )

    def get_final_observation(self, observations: Any, infos: dict[str, Any], index: int) -> Any:
        """Return the last observation of a copy whose episode has just ended."""
        if self.mode == AutoresetMode.SAME_STEP:
            return select_row(infos["final_obs"], index)
        return select_row(observations, index)

    def find_masks(self, observations: Any, infos: dict[str, Any]) -> Array | None:
        """Return (copies, mask size)."""
        env: Any = self._base_env
        if self._copies_have_masks:
            masks = env.call("action_masks")
        elif hasattr(env, "action_masks"):
            masks = env.action_masks()
        else:
            masks = infos.get(MASK_KEY)
            if masks is None and isinstance(observations, dict):
                masks = observations.get(MASK_KEY)
        return None if masks is None else np.stack([*masks]).reshape(env.num_envs, -1).astype(bool)


class FirstCopyEnv(gym.Env[Any, Any]):
    """The first copy of a vector environment. The others get the same action, if it is allowed."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        self.env, self._view = env, VectorEnvView(env)
        self._masks: Array | None = None
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.metadata, self.render_mode, self.spec = env.metadata, env.render_mode, env.spec
        self._frame: Any = None
        self._shows_next_episode = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._shows_next_episode = False
        observations, infos = self.env.reset(seed=seed, options=options)
        return select_row(observations, 0), self._make_info(observations, infos)

    def step(self, action: Any) -> Any:
        space, count = self.action_space, self.env.num_envs
        actions: Any = create_empty_array(space, count)
        actions = concatenate(space, [action] * count, actions)
        if self._masks is not None and isinstance(space, gym.spaces.Discrete):
            actions[1:] = self._masks[1:].argmax(1) + space.start
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        observation, done = select_row(observations, 0), np.logical_or(terminated, truncated)
        if self._view.mode == AutoresetMode.DISABLED and done.any() and not done[0]:
            self.env.reset(options={"reset_mask": done})
        if done[0]:
            observation = self._view.get_final_observation(observations, infos, 0)
            self._shows_next_episode = self._view.mode == AutoresetMode.SAME_STEP
        info = self._make_info(observations, infos)
        return observation, rewards[0], terminated[0], truncated[0], info

    def render(self) -> Any:
        if self._frame is None or not self._shows_next_episode:
            frames: Any = self.env.render()
            self._frame = None if frames is None else frames[0]
        return self._frame

    def _make_info(self, observations: Any, infos: dict[str, Any]) -> dict[str, Any]:
        self._masks = self._view.find_masks(observations, infos)
        return {} if self._masks is None else {MASK_KEY: self._masks[0]}
