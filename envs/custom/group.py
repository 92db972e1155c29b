"""The copies of a user's environment that one worker steps, in the agent's spaces."""

import json
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rlhf.core.errors import UserError
from rlhf.core.task_spec import TaskSpec
from rlhf.core.transitions import Array
from rlhf.envs.custom.capture import compress_frame
from rlhf.envs.custom.codec import Codec
from rlhf.envs.custom.env import CustomEnv, open_env, to_single_env, validate_spaces
from rlhf.envs.custom.episode_start import EpisodeStart, begin_episode, read_generator_states
from rlhf.envs.custom.readings import format_name
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.custom.shared_state import hash_shared_state
from rlhf.envs.custom.stacks import make_env_error
from rlhf.envs.custom.task import build_custom_task
from rlhf.envs.custom.user_vector_env import VectorEnvView
from rlhf.envs.custom.wrapper_statistics import FrozenStatistics, list_layers
from rlhf.envs.spaces import select_row

FrameMode = Literal["none", "live", "replay"]

SAME_INSTANCE_MESSAGE = "The function must make a new environment each time that it is called."


class GroupOptions(NamedTuple):
    seeds: list[int]  # one for each copy
    episode_steps: int
    recorded_count: int = 0  # of copies, from the first, that supply clips
    frame_mode: FrameMode = "none"
    records_infos: bool = False
    is_audited: bool = False  # then the first copy can render, to be compared with its replay


class GroupStep(NamedTuple):
    """Arrays have a row for each copy, and lists an item for each recorded one."""

    observations: Array  # after any reset
    final_observations: Array  # before it
    rewards: Array
    terminated: Array
    truncated: Array
    masks: Array | None
    frames: list[bytes]
    infos: list[str]
    starts: dict[int, EpisodeStart]  # of the recorded copies that were reset, for replay
    padding: Array | None = None


class Group(ABC):
    def __init__(self, recipe: EnvRecipe, spec: TaskSpec, options: GroupOptions) -> None:
        self._task, self._options = build_custom_task(spec, recipe), options
        self._count = len(options.seeds)
        self._writer = ObservationWriter(self._task.spaces.observation_codec, self._count)

    @abstractmethod
    def reset(self, is_seeded: bool) -> tuple[Array, Array | None, dict[int, EpisodeStart]]:
        """Return the observations, masks and starts."""

    @abstractmethod
    def step(self, actions: Array) -> GroupStep: ...

    @abstractmethod
    def has_reward(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...

    def time_step(self, actions: Array) -> tuple[GroupStep, float, float]:
        """Also return the step's wall-clock and CPU seconds."""
        wall_time, cpu_time = time.perf_counter(), time.process_time()
        return self.step(actions), time.perf_counter() - wall_time, time.process_time() - cpu_time


class CopyGroup(Group):
    """Copies of a single environment, stepped in turn."""

    def __init__(self, recipe: EnvRecipe, spec: TaskSpec, options: GroupOptions) -> None:
        super().__init__(recipe, spec, options)
        live_count = options.recorded_count if options.frame_mode == "live" else 0
        self._envs: list[CustomEnv] = []
        with ExitStack() as stack:
            for index, seed in enumerate(options.seeds):
                record = index < max(live_count, options.is_audited)
                self._envs.append(stack.enter_context(open_env(recipe, spec, record, seed)))
            if len({id(env.unwrapped) for env in self._envs}) < self._count:
                raise UserError(SAME_INSTANCE_MESSAGE)
            if options.is_audited:
                prime_renderer(self._envs[0])
            self._stack = stack.pop_all()
        self._elapsed_steps, self._episode_counts = [0] * self._count, [0] * self._count

    def close(self) -> None:
        self._stack.close()

    def reset(self, is_seeded: bool) -> tuple[Array, Array | None, dict[int, EpisodeStart]]:
        starts: dict[int, EpisodeStart] = {}
        for index in range(self._count):
            self._reset_copy(index, starts, is_seeded)
        return self._writer.encode_rows(), self._get_masks(), starts

    def step(self, actions: Array) -> GroupStep:
        options, env_actions = self._options, self._task.spaces.to_env_actions(actions)
        outcomes, frames, infos = [], [], []
        for index, env in enumerate(self._envs):
            step = env.apply_action(select_row(env_actions, index))
            self._writer.write_observation(index, step[0])
            self._elapsed_steps[index] += 1
            is_over = self._elapsed_steps[index] >= options.episode_steps
            outcomes.append((step[1], step[2], step[3] or is_over))
            if index < options.recorded_count:
                if options.records_infos:
                    infos.append(serialize_info(step[4]))
                if options.frame_mode == "live":
                    frames.append(env.capture_frame())
        rewards, terminated, truncated = map(np.array, zip(*outcomes, strict=True))
        observations = final_observations = self._writer.encode_rows()
        starts: dict[int, EpisodeStart] = {}
        if ended := [index for index, outcome in enumerate(outcomes) if any(outcome[1:])]:
            for index in ended:
                self._reset_copy(index, starts)
            observations = final_observations.copy()
            observations[ended] = self._writer.encode_rows(ended)
        outcome = rewards, terminated, truncated
        return GroupStep(
            observations, final_observations, *outcome, self._get_masks(), frames, infos, starts
        )

    def has_reward(self) -> bool:
        return self._envs[0].has_reward

    def render_first_copy(self) -> bytes:
        return self._envs[0].capture_frame()

    def is_stock(self) -> bool:
        """Return whether it runs only Gymnasium's own pure-Python environments and wrappers."""
        modules = [type(layer).__module__ for layer in list_layers(self._envs[0].env)]
        packages = "gymnasium.envs.classic_control.", "gymnasium.envs.toy_text."
        return modules[-1].startswith(packages) and not self._task.spec.names_code

    def hash_shared_state(self) -> dict[str, int]:
        return hash_shared_state(list_layers(self._envs[0].env))

    def _reset_copy(
        self, index: int, starts: dict[int, EpisodeStart], is_seeded: bool = False
    ) -> None:
        env, options, seed = self._envs[index], self._options, self._options.seeds[index]
        self._elapsed_steps[index] = 0
        self._episode_counts[index] = 0 if is_seeded else self._episode_counts[index] + 1
        start = EpisodeStart(seed if is_seeded else None)
        if self._count == 1:  # copies that draw on the global generators are never grouped
            start = start._replace(global_seed=hash((seed, self._episode_counts[index])) % 2**32)
        if options.frame_mode == "replay" and index < options.recorded_count:
            starts[index] = start = start._replace(generator_states=read_generator_states(env))
        self._writer.write_observation(index, begin_episode(env, start))

    def _get_masks(self) -> Array | None:
        if not self._task.spaces.mask_size:
            return None
        return np.array([env.get_action_mask() for env in self._envs])


class VectorGroup(Group):
    """A user's own vector environment. It ends its episodes itself, and gives no infos."""

    def __init__(self, recipe: EnvRecipe, spec: TaskSpec, options: GroupOptions) -> None:
        super().__init__(recipe, spec, options)
        env = recipe.make_env("rgb_array" if options.frame_mode == "live" else None)
        if not (isinstance(env, VectorEnv) and env.num_envs == self._count):
            raise UserError(f"This run needs a vector environment of {self._count} copies.")
        validate_spaces(self._task, to_single_env(env))
        self._env, self._view = env, VectorEnvView(env)
        self._statistics = FrozenStatistics(env, spec.encoding.wrapper_statistics)
        self._masks = np.ones((self._count, self._task.spaces.mask_size), dtype=bool)
        self._frames = [b""] * options.recorded_count if options.frame_mode == "live" else []

    def reset(self, is_seeded: bool) -> tuple[Array, Array | None, dict[int, EpisodeStart]]:
        self._is_resetting = np.zeros(self._count, dtype=bool)
        self._reset_copies(~self._is_resetting, self._options.seeds[0] if is_seeded else None)
        self._capture_frames(self._is_resetting)
        return self._writer.encode_rows(), self._get_masks(), {}

    def step(self, actions: Array) -> GroupStep:
        self._statistics.restore_values()
        try:
            result = self._env.step(self._task.spaces.to_env_actions(actions))
        except Exception as error:
            raise make_env_error("step", error) from error
        raw_observations, rewards, terminated, truncated, infos = result
        rewards = np.array(rewards, dtype=float)
        terminated, truncated = (np.array(flags, dtype=bool) for flags in (terminated, truncated))
        if not np.isfinite(rewards).all():
            raise UserError("The environment gave a reward that is NaN or infinite.")
        done, padding = terminated | truncated, self._is_resetting
        self._read_rows(np.ones_like(done), raw_observations, infos)
        observations = self._writer.encode_rows()
        for index in np.flatnonzero(done).tolist():
            final = self._view.get_final_observation(raw_observations, infos, index)
            self._writer.write_observation(index, final)
        final_observations = self._writer.encode_rows() if done.any() else observations

        has_reset = self._view.mode == AutoresetMode.SAME_STEP
        self._capture_frames(done & has_reset)
        if not (has_reset or self._view.can_reset_some):
            self._is_resetting = done
        elif not has_reset and done.any():
            self._reset_copies(done, None)
            observations = self._writer.encode_rows()
        outcome = rewards, terminated, truncated
        extras: Any = self._get_masks(), [*self._frames], [], {}, padding
        return GroupStep(observations, final_observations, *outcome, *extras)

    def has_reward(self) -> bool:
        return True

    def close(self) -> None:
        self._task.recipe.close_env(self._env)

    def _reset_copies(self, selected: Array, seed: int | None) -> None:
        self._statistics.restore_values()
        if seed is not None:
            self._task.recipe.seed_globals(seed)
        try:
            options = None if selected.all() else {"reset_mask": selected}
            self._read_rows(selected, *self._env.reset(seed=seed, options=options))
        except Exception as error:
            raise make_env_error("reset", error) from error

    def _read_rows(self, selected: Array, observations: Any, infos: dict[str, Any]) -> None:
        for index in np.flatnonzero(selected).tolist():
            self._writer.write_observation(index, select_row(observations, index))
        if self._masks.size and (masks := self._view.find_masks(observations, infos)) is not None:
            self._masks[selected] = masks[selected]

    def _get_masks(self) -> Array | None:
        return self._masks.copy() if self._masks.size else None

    def _capture_frames(self, shows_next_episode: Array) -> None:
        """A copy that has been reset already repeats its last frame."""
        if not self._frames:
            return
        try:
            images: Any = self._env.render()
        except Exception as error:
            raise make_env_error("render", error) from error
        for index in np.flatnonzero(~shows_next_episode[: len(self._frames)]):
            self._frames[index] = compress_frame(images[index])


class ObservationWriter:
    """Copies each observation at once, since an environment may reuse its array."""

    def __init__(self, codec: Codec, count: int) -> None:
        self._codec, self._buffers = codec, codec.make_buffers(count)

    def write_observation(self, index: int, observation: Any) -> None:
        try:
            self._codec.write_value(self._buffers, index, observation)
        except Exception as error:
            raise make_env_error("observation", error) from error

    def encode_rows(self, indices: list[int] | None = None) -> Array:
        parts = [buffer[indices] for buffer in self._buffers] if indices else self._buffers
        if not np.isfinite(rows := self._codec.encode_parts(parts)).all():
            leaf = next(
                x for x, part in self._codec.split_rows(rows) if not np.isfinite(part).all()
            )
            raise UserError(f"The environment's {format_name(leaf.key)} holds NaN or infinity.")
        return rows


def make_group(recipe: EnvRecipe, spec: TaskSpec, options: GroupOptions) -> Group:
    return (VectorGroup if spec.is_vector_env else CopyGroup)(recipe, spec, options)


def prime_renderer(env: CustomEnv) -> None:
    """Render one fixed state, since Gymnasium aims a MuJoCo camera when it first renders."""
    begin_episode(env, EpisodeStart(0))
    env.capture_frame()


def serialize_info(info: Any) -> str:
    """Arrays become lists, and other objects their `repr`, since nothing stored is pickled."""

    def convert_value(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)

    try:
        return json.dumps(info, default=convert_value, skipkeys=True)
    except ValueError:  # a circular reference
        return json.dumps({str(key): repr(value) for key, value in info.items()})
