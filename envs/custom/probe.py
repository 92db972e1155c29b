"""Trying a user's environment before a run: its speed, and which optimizations are safe."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, partial
from statistics import fmean, median
from typing import Self

import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.settings import Settings
from rlhf.envs.custom.group import SAME_INSTANCE_MESSAGE, GroupOptions, make_group
from rlhf.envs.custom.replay import Episode, Replayer, are_frames_equal
from rlhf.envs.custom.task import CustomTask
from rlhf.envs.custom.worker import Worker

_SEGMENT_SECONDS, _MIN_SEGMENT_STEPS, _MAX_SEGMENT_STEPS = 0.15, 3, 60
_RENDER_SECONDS, _MIN_FRAMES, _MAX_FRAMES = 0.6, 4, 28
_MAX_REPEATS = 16
_LEAD_INS = 0, 10  # frames
_MIN_WAIT_SECONDS, _MAX_WAITING_CPU_SHARE = 5e-3, 0.1
_SECOND_COPY_SECONDS = 10  # beyond the first's time, after which it is taken to wait for a lock


class Sharing(Enum):
    """What happens to two copies in one process."""

    SAFE = "independent"
    UNSAFE = "they interfere within a process"
    UNKNOWN = "they do not repeat under one seed, so interference cannot be ruled out"
    UNTESTED = "not compared"


@dataclass(frozen=True)
class Profile:
    step_seconds: float  # of one copy, or of a user's whole vector environment
    is_waiting: bool  # its steps are slow and use little CPU time, as a remote simulator's do
    has_reward: bool
    sharing: Sharing = Sharing.UNTESTED
    is_stock: bool = False
    frame_seconds: float = 0.0
    lead_in: int | None = None  # for `Replayer`; None unless replay reproduces its frames


class _RandomDriver:
    """Steps a worker's copies at random, and records the first one's episodes."""

    def __init__(self, task: CustomTask, worker: Worker, seed: int) -> None:
        self._spaces, self._worker = task.spaces, worker
        self._get_random = cache(lambda copy_index: np.random.default_rng([seed, copy_index]))
        self.episodes: list[Episode] = []
        self.wall_seconds: list[float] = []
        self.cpu_seconds: list[float] = []
        self.segment_steps = 0

    def reset(self, is_seeded: bool) -> None:
        observations, self._masks, self._starts = self._worker.call_method("reset", is_seeded)
        self._count = len(observations)

    def step(self) -> None:
        masks = [None] * self._count if self._masks is None else self._masks
        actions = [self._spaces.sample_action(self._get_random(n), x) for n, x in enumerate(masks)]
        step, wall_seconds, cpu_seconds = self._worker.call_method("time_step", np.array(actions))
        self.episodes += map(Episode, self._starts.values())
        if self.episodes:  # a user's vector environment records none
            self.episodes[-1].add_step(actions[0], step, 0)
        self._masks, self._starts = step.masks, step.starts
        self.wall_seconds.append(wall_seconds)
        self.cpu_seconds.append(cpu_seconds)

    def matches(self, other: Self) -> bool:
        return [x.checksums for x in self.episodes] == [x.checksums for x in other.episodes]


def probe_task(task: CustomTask, settings: Settings) -> Profile:
    """Raise `UserError` if it cannot be stepped, rendered if need be, or run in `envs` copies."""
    has_copies = settings.envs > 1 and not task.spec.env_count
    with _start_worker(task) as worker:
        start_time = time.monotonic()
        _create_group(task, worker, task.spec.env_count or 1)
        create_seconds = time.monotonic() - start_time
        trace = _record_trace(task, [worker])
        step_seconds = median(trace.wall_seconds)
        is_idle = median(trace.cpu_seconds) < _MAX_WAITING_CPU_SHARE * step_seconds
        profile = Profile(
            fmean(trace.wall_seconds[1:]),
            is_idle and step_seconds > _MIN_WAIT_SECONDS,
            worker.call_method("has_reward"),
        )
        if is_compared := has_copies and settings.isolation != "full":
            profile = replace(profile, is_stock=worker.call_method("is_stock"))
            sharing = _compare_in_process(task, worker, trace, create_seconds)
    if is_compared:
        sharing = sharing or _compare_across_processes(task, trace, settings)
        profile = replace(profile, sharing=sharing)
    if not settings.needs_frames:
        return profile
    with closing(Replayer(task, lambda: None, seed=1)) as replayer:
        if replayer.start().call_method("has_unused_tracking_camera"):
            logging.getLogger("rlhf").warning(
                f"The camera of {task.name} does not follow the robot. For one that does, give a "
                'task file arguments = { camera_name = "track" }.'
            )
        profile = replace(profile, frame_seconds=replayer.frame_seconds)
        if has_copies and task.launcher.uses_processes and not settings.live_frames:
            profile = replace(profile, lead_in=_find_lead_in(task, replayer, trace))
    return profile


def _compare_in_process(
    task: CustomTask, worker: Worker, trace: _RandomDriver, create_seconds: float
) -> Sharing | None:
    """Return None if a second copy changes the first one's course, or cannot be made."""
    shared_state = worker.call_method("hash_shared_state")
    try:
        _create_group(task, worker, 2, _SECOND_COPY_SECONDS + 4 * create_seconds)
        if not trace.matches(_record_trace(task, [worker], trace.segment_steps)):
            return None
    except UserError as error:
        if str(error) == SAME_INSTANCE_MESSAGE:
            raise
        return None
    is_unchanged = worker.call_method("hash_shared_state") == shared_state
    return Sharing.SAFE if is_unchanged else Sharing.UNSAFE


def _compare_across_processes(
    task: CustomTask, trace: _RandomDriver, settings: Settings
) -> Sharing:
    with ExitStack() as stack:
        _create_group(task, first := stack.enter_context(_start_worker(task)), 1)
        is_repeatable = trace.matches(_record_trace(task, [first], trace.segment_steps))
        cause = ""
        try:
            _create_group(task, second := stack.enter_context(_start_worker(task)), 1, seed=1)
        except UserError as error:
            cause = f"A second copy of {task.name} cannot be made. {error}"
        else:
            if is_repeatable and _is_disturbed(task, [first, second], trace):
                cause = f"Copies of {task.name} change each other's observations."
    if cause and settings.isolation == "auto":
        raise UserError(f"{cause.splitlines()[0]} Train with --envs 1.")
    return Sharing.UNSAFE if is_repeatable else Sharing.UNKNOWN


def _is_disturbed(task: CustomTask, workers: list[Worker], trace: _RandomDriver) -> bool:
    """A used copy may differ from a new one, so it is compared with itself, before and after."""
    before, together, after = (
        _record_trace(task, each, trace.segment_steps)
        for each in (workers[:1], workers, workers[:1])
    )
    return before.matches(after) and not before.matches(together)


def _find_lead_in(task: CustomTask, reference: Replayer, trace: _RandomDriver) -> int | None:
    """Compare the frames of a copy that renders every step with those of one that does not."""
    episode = max(trace.episodes[1:], key=lambda each: len(each.actions))
    affordable = max(_MIN_FRAMES, int(_RENDER_SECONDS / reference.frame_seconds))
    with closing(Replayer(task, lambda: None, seed=2)) as replayer:
        try:
            for earlier in trace.episodes[:3]:  # so that the two copies have different histories
                reference.render_steps(earlier, [0], 0)
            for lead_in in _LEAD_INS:
                end = min(len(episode.actions), _MAX_FRAMES, affordable + 2 * lead_in)
                steps = range(end - min(3, max(1, end // 2)), end)
                if lead_in and steps[0] <= lead_in:
                    break
                expected = reference.render_steps(episode, steps, end)
                if _is_reproduced(
                    expected, partial(replayer.render_steps, episode, steps, lead_in)
                ):
                    return lead_in
        except UserError:  # a mismatch, or an action that was valid only in the original
            pass
    return None


def _is_reproduced(expected: list[bytes], render: Callable[[], list[bytes]]) -> bool:
    """It renders repeatedly, since frames with hidden randomness may be equal by chance."""
    deadline = time.monotonic() + _SEGMENT_SECONDS
    for _ in range(_MAX_REPEATS):
        if not all(map(are_frames_equal, expected, render())):
            return False
        if time.monotonic() > deadline:
            break
    return True


def _start_worker(task: CustomTask) -> Worker:
    return task.launcher.start_worker("a trial")


def _create_group(
    task: CustomTask, worker: Worker, count: int, timeout: float | None = None, seed: int = 0
) -> None:
    options = GroupOptions([*range(seed, seed + count)], task.spec.episode_steps, 1, "replay")
    worker.call_method("create", make_group, task.spec, options, timeout=timeout)


def _record_trace(task: CustomTask, workers: list[Worker], segment_steps: int = 0) -> _RandomDriver:
    """Take `segment_steps` after a seeded reset and after an unseeded one. Return the first's.

    By default, take as many as fit in a moment.
    """
    drivers = [_RandomDriver(task, worker, seed) for seed, worker in enumerate(workers)]
    for is_seeded in True, False:
        for driver in drivers:
            driver.reset(is_seeded)
        deadline = math.inf if segment_steps else time.monotonic() + _SEGMENT_SECONDS
        for step_count in range(1, 1 + (segment_steps or _MAX_SEGMENT_STEPS)):
            for driver in drivers:
                driver.step()
            if step_count >= _MIN_SEGMENT_STEPS and time.monotonic() > deadline:
                break
        segment_steps = drivers[0].segment_steps = step_count
    return drivers[0]
