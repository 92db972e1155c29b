"""Rendering a clip by playing its episode again, so that training renders nothing.

The frames come from the environment's own `render`. They are used only if every observation and
reward of the replay equals the recorded one.
"""

import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlhf.core.task_spec import TaskSpec
from rlhf.core.transitions import Array
from rlhf.envs.base import ReplayMismatchError
from rlhf.envs.custom.capture import decompress_frame
from rlhf.envs.custom.env import open_env
from rlhf.envs.custom.episode_start import EpisodeStart, begin_episode
from rlhf.envs.custom.group import GroupStep, ObservationWriter, prime_renderer
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.custom.task import CustomTask
from rlhf.envs.custom.worker import Worker

_MAX_PIXEL_DIFFERENCE = 2  # of 255
_STEPS_PER_CALL = 8  # that fit in one timeout


@dataclass
class Episode:
    start: EpisodeStart
    actions: list[Array] = field(default_factory=list)  # the agent's
    checksums: list[int] = field(default_factory=list)

    def add_step(self, action: Array, step: GroupStep, index: int) -> None:
        """`index` is its copy's row of `step`."""
        self.actions.append(action)
        outcome = step.rewards[index], step.terminated[index]
        self.checksums.append(_compute_checksum(step.final_observations[index], *outcome))


class EpisodePlayer:
    """The copy, in a worker of its own, that replays episodes."""

    def __init__(self, recipe: EnvRecipe, spec: TaskSpec, seed: int) -> None:
        self._env = open_env(recipe, spec, True, seed)
        self._writer = ObservationWriter(self._env.task.spaces.observation_codec, 1)
        self.close = self._env.close

    def measure_frame_seconds(self) -> float:
        prime_renderer(self._env)
        start_time = time.perf_counter()
        self._env.capture_frame()
        return time.perf_counter() - start_time

    def has_unused_tracking_camera(self) -> bool:
        simulator: Any = self._env.unwrapped
        with suppress(AttributeError, KeyError):  # not Gymnasium's MuJoCo, or no such camera
            return bool(simulator.mujoco_renderer.camera_id < 0 and simulator.model.camera("track"))
        return False

    def replay_episode(self, episode: Episode, first_frame: int) -> list[bytes] | None:
        """Return the frames from step `first_frame` on, or None if a step differs."""
        env, frames = self._env, []
        begin_episode(env, episode.start, restores=True)
        for index, action in enumerate(episode.actions):
            step = env.apply_action(env.task.spaces.to_env_actions(action))
            self._writer.write_observation(0, step[0])
            checksum = _compute_checksum(self._writer.encode_rows()[0], step[1], step[2])
            if checksum != episode.checksums[index]:
                return None
            if index >= first_frame:
                frames.append(env.capture_frame())
        return frames


class Replayer:
    """Starts its worker on first use. `seed` is for the environment's constructor."""

    def __init__(self, task: CustomTask, on_wait: Callable[[], None], seed: int = 0) -> None:
        self._task, self._on_wait, self._seed = task, on_wait, seed
        self._worker: Worker | None = None
        self.frame_seconds = 0.0

    def start(self) -> Worker:
        if not self._worker:
            self._worker = self._task.launcher.start_worker("rendering", self._on_wait)
            self._worker.call_method("create", EpisodePlayer, self._task.spec, self._seed)
            self.frame_seconds = self._worker.call_method("measure_frame_seconds")
        return self._worker

    def render_steps(self, episode: Episode, steps: Sequence[int], lead_in: int) -> list[bytes]:
        """Return the frame after each of `steps`, or raise `ReplayMismatchError`.

        `lead_in` earlier frames are rendered too, for a `render` that depends on its last calls.
        """
        first, end = max(0, min(steps) - lead_in), max(steps) + 1
        prefix = Episode(episode.start, episode.actions[:end], episode.checksums[:end])
        timeout = self._task.launcher.timeout * max(1, end / _STEPS_PER_CALL)
        frames = self.start().call_method("replay_episode", prefix, first, timeout=timeout)
        if frames is None:
            raise ReplayMismatchError("A replayed episode took another course than the original.")
        return [frames[step - first] for step in steps]

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()


def are_frames_equal(first: bytes, second: bytes) -> bool:
    if first == second:
        return True
    a, b = (decompress_frame(data).astype(np.int16) for data in (first, second))
    return bool(a.shape == b.shape and abs(a - b).max() <= _MAX_PIXEL_DIFFERENCE)


def _compute_checksum(observation: Array, reward: float, terminated: bool) -> int:
    return hash((zlib.crc32(observation.tobytes()), float(reward), bool(terminated)))
