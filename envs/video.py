"""Encoding frames as a video that browsers play."""

import tempfile
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from rlhf.core.transitions import Array

# Twice the size of "veryfast", in 40% of the time. Without B-frames, playback also starts sooner.
_X264_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "crf": "24"}


def encode_video(frames: Iterable[Array], frame_seconds: float) -> bytes:
    """Return H.264 in MP4."""
    rate = Fraction(1 / frame_seconds).limit_denominator(100) or Fraction(1)
    reformatter = VideoReformatter()  # nothing is scaled, so the cheapest interpolation will do
    with tempfile.TemporaryDirectory() as directory:  # faststart has to reopen the file
        path = Path(directory, "clip.mp4")
        with av.open(path, "w", options={"movflags": "faststart"}) as container:
            stream = container.add_stream("libx264", rate, _X264_OPTIONS)
            stream.pix_fmt, stream.thread_count = "yuv420p", 1  # more threads cost more in all
            for index, frame in enumerate(frames):
                if index == 0:
                    stream.height, stream.width = frame.shape[:2]
                image = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(frame), "rgb24")
                image = reformatter.reformat(
                    image, format="yuv420p", interpolation="POINT", threads=1
                )
                container.mux(stream.encode(image))
            container.mux(stream.encode())
        return path.read_bytes()
