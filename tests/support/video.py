"""Decoding MP4 data."""

import io

import av
import numpy as np


def decode_video(video):
    with av.open(io.BytesIO(video)) as container:
        stream = container.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt) == ("h264", "yuv420p")
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(stream)]
        return np.array(frames, dtype=float), container.duration / av.time_base
