"""Making a user's environment once, to find its spaces, timing and scales."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.task_spec import Encoding, TaskSpec
from rlhf.core.user_code import wrap_user_errors
from rlhf.envs.custom.actions import needs_rescaling
from rlhf.envs.custom.env import CustomEnv, to_single_env
from rlhf.envs.custom.episode_start import EpisodeStart, begin_episode
from rlhf.envs.custom.readings import choose_readings, choose_scales, is_memoryless
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.custom.task import CustomTask, build_custom_task
from rlhf.envs.custom.worker import WorkerLauncher
from rlhf.envs.custom.wrapper_statistics import count_samples, list_holders, read_statistics
from rlhf.envs.spaces import conform_value, deserialize_space, serialize_space
from rlhf.envs.suites import find_suite

DEFAULT_FPS, _DEFAULT_EPISODE_STEPS = 30, 1000
_CALIBRATION_STEPS, _CALIBRATION_SECONDS = 2000, 20
_SAMPLING = 96, 16, 1.5  # steps, steps in each episode, and seconds at most
_MIN_STEPS = 2


class Inspector:
    """`env` is the environment under the rules of its task, as far as they are known."""

    def __init__(self, recipe: EnvRecipe, render_mode: str | None = None) -> None:
        if bool(recipe.source.env) == bool(recipe.source.factory):
            raise UserError("A task needs either env, a Gymnasium id, or factory, and not both.")
        self._recipe, self._warnings = recipe, list[str]()
        self._base_env = recipe.make_env(render_mode)
        try:
            with wrap_user_errors(recipe.source.name):
                self._apply_spec(self._describe_env(to_single_env(self._base_env)))
                self._calibrate_wrappers()
        except UserError:
            self.close()
            raise

    def sample_spec(self) -> tuple[TaskSpec, str]:
        """Take a few steps, and return the whole spec and a warning."""
        self._detect_masks()
        space, observations, is_first = self.env.task.spaces.observation_space, [], []
        with wrap_user_errors("The environment's observation"):
            for observation, step in self._play_at_random(*_SAMPLING):
                observations.append(conform_value(space, observation))
                is_first.append(step == 0)
            self._update_encoding(
                **choose_scales(self.env.task.spaces.observation_codec, observations)
            )
            rows = self.env.task.spaces.observation_codec.encode_each(observations)
        self._update_encoding(is_memoryless=is_memoryless(rows, np.array(is_first)))
        return self.env.task.spec, " ".join(self._warnings)

    def close(self) -> None:
        self._recipe.close_env(self._base_env)

    def _apply_spec(self, spec: TaskSpec) -> None:
        self.env = CustomEnv(self._base_env, build_custom_task(spec, self._recipe))

    def _update_encoding(self, **values: Any) -> None:
        spec = self.env.task.spec
        self._apply_spec(
            spec.model_copy(update={"encoding": spec.encoding.model_copy(update=values)})
        )

    def _describe_env(self, env: gym.Env[Any, Any]) -> TaskSpec:
        source, base_env = self._recipe.source, self._base_env
        step_seconds, limit = self._find_timing(env)
        spaces = [serialize_space(space) for space in (env.observation_space, env.action_space)]
        observation_space, action_space = map(deserialize_space, spaces)
        is_vector_env = not isinstance(base_env, gym.Env)
        if is_vector_env and (source.script or source.hold > 1 or source.episode_seconds):
            raise UserError("A vector environment takes no script, hold or episode_seconds.")
        return TaskSpec(
            source=source,
            observation_space=spaces[0],
            action_space=spaces[1],
            step_seconds=step_seconds,
            episode_steps=max(1, -(-round(limit) // source.hold)),
            encoding=Encoding(
                readings=choose_readings(observation_space, source.observations),
                rescales_actions=needs_rescaling(action_space),
            ),
            directory=self._recipe.directory,
            env_count=getattr(base_env, "num_envs", 0)
            if is_vector_env
            else int(self._recipe.instance is not None),
            is_vector_env=is_vector_env,
        )

    def _find_timing(self, env: gym.Env[Any, Any]) -> tuple[float, float]:
        """Return the seconds of a step, and the steps of an episode."""
        source, suite = self._recipe.source, find_suite(self._recipe.source.env)

        def read_attribute(name: str | None) -> Any:
            return env.get_wrapper_attr(name) if name and env.has_wrapper_attr(name) else None

        seconds = 1 / (source.fps or env.metadata.get("render_fps") or DEFAULT_FPS)
        if suite and not source.fps:
            seconds = read_attribute(suite.step_seconds_attribute) or seconds
        limits = [
            source.episode_seconds and source.episode_seconds / seconds,
            env.spec and env.spec.max_episode_steps,
            read_attribute("_max_episode_steps"),
            read_attribute(suite and suite.step_limit_attribute),
        ]
        limit: Any = next(filter(None, limits), None)
        if not limit or (limit == math.inf and not source.episode_seconds):
            limit = _DEFAULT_EPISODE_STEPS
            self._warnings.append(
                f"{source.name} states no time limit, so an episode lasts at most {limit:,} steps. "
                "A task file's episode_seconds changes that."
            )
        if not (seconds > 0 and math.isfinite(max(limit, source.hold) * seconds)):
            raise UserError(
                f"{source.name} cannot have episodes of {limit:g} steps at {seconds:g} s per step. "
                "Set fps and episode_seconds to ordinary values in a task file."
            )
        return float(seconds), limit

    def _detect_masks(self) -> None:
        if self.env.task.spaces.actions.mask_size:
            begin_episode(self.env, EpisodeStart(0))
            self._update_encoding(has_action_masks=self.env.find_action_mask() is not None)

    def _calibrate_wrappers(self) -> None:
        """Let wrappers gather their running statistics, and then fix those."""
        if not (holders := list_holders(self._base_env)):
            return
        self._detect_masks()
        episode_steps = self.env.task.spec.episode_steps
        for _ in self._play_at_random(_CALIBRATION_STEPS, episode_steps, _CALIBRATION_SECONDS):
            pass
        statistics, counts = [*map(read_statistics, holders)], [*map(count_samples, holders)]
        self.env.start_episode(None)
        # Statistics of a single episode are part of the environment's state.
        for index, holder in enumerate(holders):
            if count_samples(holder) < counts[index]:
                statistics[index] = {}
        self._update_encoding(wrapper_statistics=statistics if any(statistics) else [])

    def _play_at_random(
        self, step_count: int, episode_steps: int, seconds: float
    ) -> Iterator[tuple[Any, int]]:
        """Yield each observation with its step in the episode, and stop early after `seconds`."""
        env, spaces, random = self.env, self.env.task.spaces, np.random.default_rng(0)
        deadline, elapsed_steps, done = time.monotonic() + seconds, 0, False
        yield begin_episode(env, EpisodeStart(0)), 0
        for index in range(step_count):
            if index >= _MIN_STEPS and time.monotonic() > deadline:
                return
            if done or elapsed_steps >= episode_steps:
                elapsed_steps = 0
                yield env.start_episode(None)[0], 0
            action = spaces.to_env_actions(spaces.sample_action(random, env.get_action_mask()))
            observation, _, terminated, truncated, _ = env.apply_action(action)
            elapsed_steps, done = elapsed_steps + 1, terminated or truncated
            yield observation, elapsed_steps


def inspect_recipe(recipe: EnvRecipe, timeout: float) -> CustomTask:
    """Return the task that the environment defines. It is made in a worker."""
    launcher = WorkerLauncher(recipe, timeout)
    with launcher.start_worker("a trial", shows_warnings=True) as worker:
        worker.call_method("create", Inspector)
        spec, warning_message = worker.call_method("sample_spec")
    return replace(build_custom_task(spec, recipe, timeout), warning_message=warning_message)
