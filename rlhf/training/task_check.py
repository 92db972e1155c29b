"""`rlhf check`: trying a task as a run would use it, before anyone's time is spent."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlhf.agent.registry import make_agent
from rlhf.config.resolution import resolve_settings
from rlhf.core.errors import UserError
from rlhf.core.settings import MIN_CLIP_LENGTHS, Settings
from rlhf.core.transitions import Array, Transitions
from rlhf.data.rollouts import RolloutSource
from rlhf.envs.base import Task
from rlhf.evaluation.video_file import write_video
from rlhf.networks.devices import configure_torch

_STEPPING_SECONDS, _RENDERING_SECONDS = 1, 4
_STEPS_PER_ROLLOUT = 2
_MAX_TIMED_STEPS = 512  # of the agent's update


@dataclass(frozen=True)
class TaskReport:
    task: str
    spaces: dict[str, str]  # how each part is read
    copies: str
    frames: str
    steps_per_second: float  # of all copies together
    frames_per_second: float | None
    first_pair_seconds: float | None
    training_seconds: float  # without reward fitting, and without waiting for labels
    steps: int
    clip: str | None


def check_task(
    task: Task, options: dict[str, Any], clip_path: Path, force: bool, start_time: float
) -> TaskReport:
    """Measure `task` under `options`, and write a clip of random actions to `clip_path`.

    `start_time` is the `time.monotonic()` at which loading began. A task that does not render is
    reported as such. Raises `UserError` for any other fault.
    """
    settings, render_error = resolve_settings(task, options), ""
    try:
        task.validate(settings)
    except UserError as error:
        if not settings.needs_frames:
            raise
        settings = settings.model_copy(update={"rater": "none", "record_frames": False})
        task.validate(settings)
        render_error = str(error)
    else:
        settings = resolve_settings(task.adapt_defaults(settings), options)
    rollout, step_seconds, timing_seconds = _time_steps(task, settings)
    startup_seconds = time.monotonic() - start_time - timing_seconds
    description, clip_steps = (
        task.describe_execution(settings),
        task.count_steps(settings.clip_seconds),
    )

    frame_seconds = first_pair_seconds = None
    if not render_error:
        try:
            video, frame_seconds = _render_clip(task, clip_steps)
        except UserError as error:
            render_error = str(error)
        else:
            write_video(clip_path, video, force)
            rows = max(
                settings.first_steps // task.count_recorded_envs(settings),
                MIN_CLIP_LENGTHS * clip_steps,
            )
            rows = math.ceil(rows / settings.rollout_steps) * settings.rollout_steps
            first_pair_seconds = (
                startup_seconds
                + rows * settings.envs * step_seconds
                + 2 * clip_steps * frame_seconds
            )
    seconds = startup_seconds + settings.steps * (
        step_seconds + _time_agent(task, settings, rollout)
    )
    if frame_seconds and settings.needs_frames:
        seconds += 2 * settings.labels * clip_steps * frame_seconds
    return TaskReport(
        task=task.name,
        spaces=task.spaces.describe_readings(),
        copies=description["copies"],
        frames=render_error or description["frames"],
        steps_per_second=1 / step_seconds,
        frames_per_second=frame_seconds and 1 / frame_seconds,
        first_pair_seconds=first_pair_seconds,
        training_seconds=seconds,
        steps=settings.steps,
        clip=None if render_error else str(clip_path),
    )


def _time_steps(task: Task, settings: Settings) -> tuple[Transitions, float, float]:
    """Return a short rollout, the seconds of one copy's step, and the seconds spent timing."""
    random, spaces = np.random.default_rng(0), task.spaces
    sampling_seconds = 0.0

    def act(observations: Array, masks: Array | None = None) -> Array:
        nonlocal sampling_seconds
        start_time, rows = time.monotonic(), [None] * len(observations) if masks is None else masks
        actions = np.array([spaces.sample_action(random, mask) for mask in rows])
        sampling_seconds += time.monotonic() - start_time
        return actions

    with closing(task.make_vector_env(settings)) as env:
        source = RolloutSource(
            env, spaces, rollout_steps=_STEPS_PER_ROLLOUT, recorded_count=1, seed=0
        )
        rollout, sampling_seconds = source.collect_rollout(act).transitions, 0.0  # starts workers
        first_step, start_time = source.step, time.monotonic()
        while (seconds := time.monotonic() - start_time) < _STEPPING_SECONDS:
            source.collect_rollout(act)
    return rollout, (seconds - sampling_seconds) / (source.step - first_step), seconds


def _time_agent(task: Task, settings: Settings, sample: Transitions) -> float:
    """Return the seconds that acting and learning take for each step, on repeats of `sample`."""
    length = max(2, min(settings.rollout_steps, _MAX_TIMED_STEPS // settings.envs))
    changes = {"first_steps": 1, "rollout_steps": length}
    changes["minibatch"] = min(settings.minibatch, length * settings.envs)
    rollout = sample[np.arange(length) % _STEPS_PER_ROLLOUT]
    rewards = np.random.default_rng(0).normal(size=rollout.terminated.shape).astype(np.float32)
    with configure_torch(settings.core_count, task.has_images):
        agent = make_agent(task, settings.model_copy(update=changes), 0)
        act: Callable[[Array], Array] = torch.inference_mode()(agent.act)
        for _ in range(2):  # the first call also initializes
            start_time = time.monotonic()
            for observations in rollout.observations:
                act(observations)
            agent.update(rollout, rewards, None, 0.0)
            _ = agent.policy  # waits for any gradient steps on another thread
    return (time.monotonic() - start_time) / rewards.size


def _render_clip(task: Task, step_count: int) -> tuple[bytes, float]:
    """Return a video, which is cut short if rendering is slow, and the seconds of each frame."""
    renderer, states, seconds = task.make_renderer(), list[Array](), 0.0
    with task.make_env(record=True) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        renderer.render_video([env.get_render_state()])  # a first frame includes initialization
        deadline, done = time.monotonic() + _RENDERING_SECONDS, False
        while not (done or len(states) == step_count or time.monotonic() > deadline):
            done = any(env.step(env.sample_action())[2:4])
            start_time = time.monotonic()
            states.append(env.get_render_state())
            seconds += time.monotonic() - start_time
    start_time = time.monotonic()
    video = renderer.render_video(states)
    return video, (seconds + time.monotonic() - start_time) / len(states)
