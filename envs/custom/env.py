"""A user's environment under its task's rules, in the process that holds it."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.task_spec import TaskSpec
from rlhf.core.transitions import Array
from rlhf.envs.base import TaskEnv
from rlhf.envs.custom.capture import capture_frame
from rlhf.envs.custom.recipe import AnyEnv, EnvRecipe
from rlhf.envs.custom.stacks import make_env_error
from rlhf.envs.custom.task import CustomTask, build_custom_task
from rlhf.envs.custom.user_vector_env import FirstCopyEnv
from rlhf.envs.spaces import MASK_KEY, conform_value, format_space, have_equal_spaces

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class CustomEnv(TaskEnv):
    """It keeps the base environment's spaces. Its render states are empty unless it `record`s.

    `start_episode` and `apply_action` return observations as given, which the next call may change.
    """

    task: CustomTask

    def __init__(self, env: AnyEnv, task: CustomTask, record: bool = False) -> None:
        self._base_env, self._recipe = env, task.recipe
        env = to_single_env(env)
        validate_spaces(task, env)
        super().__init__(task.spaces.restore_statistics(env))
        self.task, self.has_reward, self._record = task, False, record
        script = task.recipe.source.script
        self._script = task.recipe.load_object(script) if script else None
        self._steps_left = 0
        self._latest: tuple[Any, Any] = None, {}  # the latest observation and info
        self._has_mask_method = env.has_wrapper_attr("action_masks")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.start_episode(seed, options)
        return self._conform_observation(observation), info

    def step(self, action: Any) -> Step:
        if isinstance(space := self.action_space, gym.spaces.Discrete):
            action = np.asarray(action, dtype=space.dtype).reshape(())[()]
        observation, *outcome = self.apply_action(copy.deepcopy(action))
        return self._conform_observation(observation), *outcome  # type: ignore[return-value]

    def close(self) -> None:
        self._recipe.close_env(self._base_env)

    def start_episode(self, seed: int | None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Like stable-baselines3, it passes no argument that has no value."""
        self._steps_left = self.task.spec.episode_steps
        arguments: dict[str, Any] = {"options": options} if options else {}
        if seed is not None:
            self._recipe.seed_globals(seed)
            arguments["seed"] = seed
        try:
            result = self.env.reset(**arguments)
        except Exception as error:
            raise make_env_error("reset", error) from error
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if not (is_pair and isinstance(result[1], Mapping | None)):
            raise UserError("The environment's reset must return (observation, info).")
        self._latest = result[0], result[1] or {}
        return self._latest

    def apply_action(self, action: Any) -> Step:
        """The environment may change `action` in place."""
        total, is_reused = 0.0, self._script or self.task.action_repeat > 1
        try:
            for _ in range(self.task.action_repeat):
                result = self.env.step(copy.deepcopy(action) if is_reused else action)
                if len(result) != 5:
                    raise UserError(
                        "The environment's step must return five values, as in Gymnasium."
                    )
                observation, reward, terminated, truncated, info = result
                if self._script:
                    reward = self._script(observation, action, info)
                if reward is not None:
                    total += reward if type(reward) is float else float(np.asarray(reward).item())
                    self.has_reward = True
                if terminated or truncated:
                    break
        except Exception as error:
            raise make_env_error("step", error) from error
        if not math.isfinite(total):
            raise UserError(f"The environment gave a reward of {total} (NaN or infinite).")
        self._steps_left -= 1
        self._latest = observation, info or {}
        truncated = bool(truncated or self._steps_left <= 0)
        return observation, total, bool(terminated), truncated, self._latest[1]

    def get_render_state(self) -> Array:
        return np.array(self.capture_frame() if self._record else b"", dtype=object)

    def capture_frame(self) -> bytes:
        return capture_frame(self.env)

    def get_action_mask(self) -> Array | None:
        if not (size := self.task.spaces.mask_size):
            return None
        mask = self.find_action_mask()
        if mask is not None and mask.size != size:
            raise UserError(
                f"The environment's action mask has {mask.size} values, and its action space "
                f"{self.action_space} needs {size}."
            )
        return np.ones(size, dtype=bool) if mask is None else mask

    def find_action_mask(self) -> Array | None:
        """Look at `action_masks()`, and then for "action_mask" in the info and the observation."""
        try:
            if self._has_mask_method:
                mask = self.env.get_wrapper_attr("action_masks")
                mask = mask() if callable(mask) else mask
            else:
                holders = [each for each in self._latest[::-1] if isinstance(each, Mapping)]
                mask = next((each[MASK_KEY] for each in holders if MASK_KEY in each), None)
            return None if mask is None else np.concatenate([*mask], axis=None).astype(bool)
        except Exception as error:
            raise make_env_error("action mask", error) from error

    def _conform_observation(self, observation: Any) -> Any:
        try:
            return conform_value(self.task.spaces.observation_space, observation)
        except Exception as error:
            raise make_env_error("observation", error) from error


def open_env(
    recipe: EnvRecipe,
    spec: TaskSpec,
    record: bool = False,
    seed: int = 0,
    render_mode: str | None = None,
) -> CustomEnv:
    env = recipe.make_env("rgb_array" if record else render_mode, seed)
    try:
        return CustomEnv(env, build_custom_task(spec, recipe), record)
    except UserError:
        recipe.close_env(env)
        raise


def to_single_env(env: AnyEnv) -> gym.Env[Any, Any]:
    return env if isinstance(env, gym.Env) else FirstCopyEnv(env)


def validate_spaces(task: CustomTask, env: gym.Env[Any, Any]) -> None:
    if not have_equal_spaces(env, task.spaces):
        raise UserError(
            f"{task.name} now has other spaces than this run was made for: "
            f"{format_space(env.observation_space)} and {format_space(env.action_space)}."
        )
