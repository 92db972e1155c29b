"""The frames of recorded steps: from videos, from the dataset's images, or from an environment."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.frames import DeferredFrame
from rlhf.core.transitions import Array
from rlhf.envs.custom.capture import compress_frame
from rlhf.envs.custom.codec import find_row_axis
from rlhf.envs.custom.task import CustomTask
from rlhf.envs.custom.worker import Worker
from rlhf.envs.dataset.episodes import Dataset, Episode
from rlhf.envs.dataset.replay import EpisodeRenderer

_VIDEO_NAME = re.compile(r".*episode[_-](\d+)\.(mp4|webm|mkv|mov|avi)", re.IGNORECASE)
_MIN_IMAGE_SIDE = 16

# (episode id, steps) -> the compressed frame after each step
FrameReader = Callable[[int, Sequence[int]], list[bytes]]


def open_frame_reader(dataset: Dataset, task: CustomTask, stack: ExitStack) -> FrameReader:
    """Return the best source, once it has given a frame. Raises `UserError` if there is none.

    The last resort is a copy of the task's environment, which `stack` closes.
    """
    episode, source = next(dataset.iterate_episodes(np.random.default_rng(0))), task.recipe.source
    reader: FrameReader
    if videos := find_videos(dataset):
        if missing := set(range(dataset.episode_count)) - videos.keys():
            raise UserError(f"{dataset.path} has videos, but no episode_{min(missing)}.mp4.")
        reader = partial(_read_video_frames, dataset, videos)
    elif _find_images(episode.infos) is not None:
        reader = partial(_read_images, dataset, "infos")
    elif _find_images(episode.observations) is not None:
        reader = partial(_read_images, dataset, "observations")
    elif (source.env or source.factory) and not task.spec.env_count:
        worker = stack.enter_context(task.launcher.start_worker("recorded episodes"))
        worker.call_method("create", EpisodeRenderer, task.spec)
        reader = partial(_render_in_worker, dataset, worker)
    else:
        raise UserError(
            f"People need to see the episodes, and {dataset.path} has no images. Put a video "
            "beside each, as videos/episode_0.mp4, or name an --env that renders them."
        )
    reader(episode.id, [episode.step_count - 1])  # a replay may diverge only late
    return reader


def defer_frames(reader: FrameReader | None, episode_id: int, steps: range) -> Array:
    """Return render states that are read only if their clip is chosen, or empty ones."""
    states = np.full(len(steps), b"", dtype=object)
    if reader:
        render_steps = partial(reader, episode_id)
        states[:] = [DeferredFrame(render_steps, step) for step in steps]
    return states


def find_videos(dataset: Dataset) -> dict[int, Path]:
    """Return each episode's, from the dataset's directory or any directly within it."""
    paths = sorted([*dataset.path.glob("*"), *dataset.path.glob("*/*")])
    return {int(match[1]): path for path in paths if (match := _VIDEO_NAME.fullmatch(path.name))}


def measure_step_seconds(dataset: Dataset, episode: Episode) -> float | None:
    """Return the duration of a step according to the episode's video, if it has one."""
    if not (path := find_videos(dataset).get(episode.id)):
        return None
    frame_count, rate, _ = _decode_video(path, lambda _: [])
    return max(1, frame_count - 1) / rate / episode.step_count


def _read_video_frames(
    dataset: Dataset, videos: dict[int, Path], episode_id: int, steps: Sequence[int]
) -> list[bytes]:
    """A video spans its episode from the first observation to the last, at any frame rate."""
    step_count = dataset.read_episode(episode_id).step_count
    return _decode_video(
        videos[episode_id],
        lambda frame_count: [round((step + 1) * (frame_count - 1) / step_count) for step in steps],
    )[2]


def _decode_video(
    path: Path, choose_indices: Callable[[int], list[int]]
) -> tuple[int, float, list[bytes]]:
    """Return the frame count, the frame rate, and the frames that were chosen given that count."""
    try:
        with av.open(path) as container:
            stream = container.streams.video[0]
            times = sorted(p.pts for p in container.demux(stream) if p.pts is not None)
            chosen, frames = [times[index] for index in choose_indices(len(times))], {}
            if chosen:
                container.seek(min(chosen), stream=stream)
                for frame in container.decode(stream):
                    if frame.pts in chosen:
                        frames[frame.pts] = compress_frame(frame.to_ndarray(format="rgb24"))
                    if frame.pts == max(chosen):
                        break
            return len(times), float(stream.average_rate or 30), [frames[time] for time in chosen]
    except (av.FFmpegError, LookupError) as error:
        cause = getattr(error, "strerror", "it lacks frames")
        raise UserError(f"Cannot read the video {path}: {cause}.") from None


def _read_images(
    dataset: Dataset, field: str, episode_id: int, steps: Sequence[int]
) -> list[bytes]:
    episode = dataset.read_episode(episode_id)
    if (images := _find_images(getattr(episode, field))) is None:
        raise UserError(f"Episode {episode_id} of {dataset.path} has no images in its {field}.")
    offset = len(images) - episode.step_count  # 1 if they include the reset's
    return [compress_frame(_select_newest_frame(images[step + offset])) for step in steps]


def _select_newest_frame(image: Array) -> Array:
    """Return the last frame of a stack along its first axis or its channels, or else `image`."""
    image = image[-1] if image.ndim == 4 else image
    if image.ndim == 2:
        return image
    if find_row_axis(image.shape):
        return image if len(image) == 3 else image[-1]
    return image if image.shape[2] in (3, 4) else image[..., -1]


def _find_images(values: Any) -> Array | None:
    """Return the largest (steps, ...) array of images among nested values."""
    if isinstance(values, dict | tuple):
        parts = map(_find_images, values.values() if isinstance(values, dict) else values)
        return max((x for x in parts if x is not None), key=lambda x: x.size, default=None)
    if not isinstance(values, np.ndarray) or values.dtype != np.uint8 or not 3 <= values.ndim <= 5:
        return None
    return values if sorted(values.shape[1:])[-2] >= _MIN_IMAGE_SIDE else None


def _render_in_worker(
    dataset: Dataset, worker: Worker, episode_id: int, steps: Sequence[int]
) -> list[bytes]:
    episode = dataset.read_episode(episode_id)._replace(infos={})
    return list(worker.call_method("render_steps", episode, steps))
