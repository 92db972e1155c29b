"""Deciding from a `Profile` how copies are spread over workers, and when frames are rendered."""

import math
from typing import Any, NamedTuple

import numpy as np

from rlhf.core.settings import Settings
from rlhf.envs.custom.group import FrameMode
from rlhf.envs.custom.probe import Profile, Sharing
from rlhf.envs.custom.task import CustomTask

_MIN_WORKER_SECONDS = 4e-4  # of stepping in each call; less does not repay the message
_CHEAP_FRAME_SECONDS = 1e-3
_MAX_WARMUP_SECONDS = 10  # that a person waits for

# About as many frames as the default labels show.
_LIVE_FRAME_SETTINGS = {"filmed": 2, "recent_steps": 4096, "first_steps": 1}


class Layout(NamedTuple):
    group_sizes: list[int]
    concurrency: int  # of workers that step at once
    in_process: bool
    frame_mode: FrameMode


def plan_layout(task: CustomTask, settings: Settings) -> Layout:
    profile: Profile = task.get_profile(settings)
    frame_mode, env_count, core_count = (
        _choose_frame_mode(task, settings),
        settings.envs,
        settings.core_count,
    )
    # These keep no state outside their instances, and take less time than a message does.
    is_stock = profile.is_stock and profile.sharing is Sharing.SAFE and frame_mode == "none"
    if is_stock or not task.launcher.uses_processes:
        return Layout([env_count], 1, True, frame_mode)
    if task.spec.env_count:
        return Layout([env_count], 1, False, frame_mode)
    if profile.is_waiting or profile.sharing is not Sharing.SAFE:
        concurrency = env_count if profile.is_waiting else core_count
        return Layout([1] * env_count, concurrency, False, frame_mode)
    # The probe has not compared what copies in one process render.
    alone_count = task.count_recorded_envs(settings) if frame_mode == "live" else 0
    shared_count = env_count - alone_count
    useful_count = math.ceil(shared_count * profile.step_seconds / _MIN_WORKER_SECONDS)
    groups = np.array_split(range(shared_count), max(1, min(core_count, useful_count)))
    sizes = [1] * alone_count + [len(group) for group in groups if len(group)]
    return Layout(sizes, core_count, False, frame_mode)


def choose_start_settings(task: CustomTask, settings: Settings) -> dict[str, Any]:
    """Return the defaults under which a person gets the first pair soon."""
    profile, layout = task.get_profile(settings), plan_layout(task, settings)
    seconds = profile.step_seconds * settings.envs / task.count_recorded_envs(settings)
    if layout.frame_mode == "live":
        if profile.frame_seconds > _CHEAP_FRAME_SECONDS:
            return _LIVE_FRAME_SETTINGS
        seconds += profile.frame_seconds
    worker_count = min(layout.concurrency, len(layout.group_sizes))
    warmup_seconds = settings.first_steps * seconds / (task.spec.env_count or worker_count)
    return {"first_steps": 1} if warmup_seconds > _MAX_WARMUP_SECONDS else {}


def describe_layout(task: CustomTask, settings: Settings) -> dict[str, str]:
    layout, sharing = plan_layout(task, settings), task.get_profile(settings).sharing
    count = len(layout.group_sizes)
    location = "the trainer's process" if layout.in_process else f"{count} worker process"
    frames = {
        "none": "not rendered",
        "replay": "from its own render(), on a verified replay of each chosen clip",
        "live": "from its own render(), at every step of the copies that supply clips",
    }
    return {
        "copies": f"{sharing.value}; {settings.envs} in {location}{'es' * (count > 1)}",
        "frames": frames[layout.frame_mode],
    }


def _choose_frame_mode(task: CustomTask, settings: Settings) -> FrameMode:
    if not settings.needs_frames:
        return "none"
    profile = task.get_profile(settings)
    if profile.lead_in is None or settings.live_frames:
        return "live"
    # A replay starts from the episode's first step.
    clip_seconds = task.spec.episode_steps / 2 * profile.step_seconds
    recorded_steps = settings.steps * task.count_recorded_envs(settings) / settings.envs
    live_seconds = recorded_steps * profile.frame_seconds / (2 * settings.labels)
    return "replay" if clip_seconds < max(1, live_seconds) else "live"
