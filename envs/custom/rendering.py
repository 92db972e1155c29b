"""Videos of the frames that a user's environment rendered."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import av
import numpy as np

from rlhf.core.frames import resolve_frames
from rlhf.core.transitions import Array
from rlhf.envs.base import MissingFramesError, Task
from rlhf.envs.custom.capture import decompress_frame
from rlhf.envs.video import encode_video

_MIN_VIDEO_SIDE = 480  # of the longer side


class CapturedFrameRenderer:
    def __init__(self, task: Task) -> None:
        self._frame_seconds = task.decision_seconds

    def render_frames(self, render_states: Iterable[Any]) -> Iterator[Array]:
        """Frames have the first one's size. After an episode's end its last one stays, dimmed."""
        if isinstance(render_states, np.ndarray):
            render_states = resolve_frames(render_states)
        frame = None
        for state in render_states:
            if data := np.asarray(state, dtype=object).item():
                image = decompress_frame(data)
                yield (frame := image if frame is None else _letterbox(image, frame.shape))
            elif frame is None:
                raise MissingFramesError
            else:
                yield frame // 2 + 48

    def render_video(self, render_states: Iterable[Array]) -> bytes:
        frames = map(fit_to_video, self.render_frames(render_states))
        return encode_video(frames, self._frame_seconds)


make_renderer = CapturedFrameRenderer


def fit_to_video(image: Array) -> Array:
    """Enlarge a small image, and give it the even sides that H.264 needs."""
    height, width = image.shape[:2]
    if (scale := _MIN_VIDEO_SIDE / max(height, width)) > 1:
        return _resize_image(image, *(2 * math.ceil(side * scale / 2) for side in (height, width)))
    return np.pad(image, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")


def _letterbox(image: Array, shape: tuple[int, ...]) -> Array:
    """Center the whole image on a black canvas of `shape`, undistorted."""
    if image.shape == shape:
        return image
    scale = min(shape[0] / image.shape[0], shape[1] / image.shape[1])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    canvas, top, left = np.zeros(shape, np.uint8), (shape[0] - height) // 2, (shape[1] - width) // 2
    canvas[top : top + height, left : left + width] = _resize_image(image, height, width)
    return canvas


def _resize_image(image: Array, height: int, width: int) -> Array:
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
    interpolation = "POINT" if height >= 2 * len(image) else "AREA"  # a small grid stays sharp
    return frame.reformat(width, height, interpolation=interpolation).to_ndarray()
