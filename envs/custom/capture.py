"""Capturing what a user's environment renders."""

import math
import sys
from typing import Any

import gymnasium as gym
import numpy as np

from rlhf.core import frames
from rlhf.core.errors import UserError
from rlhf.core.transitions import Array
from rlhf.envs.custom.mujoco_camera import render_simulator
from rlhf.envs.custom.stacks import make_env_error

_MAX_SIDE = 1280
_CHANNEL_COUNTS = 1, 3, 4


def capture_frame(env: gym.Env[Any, Any]) -> bytes:
    """Return what `env` renders, or else a view of its MuJoCo model, as compressed RGB."""
    try:
        result: Any = env.render()
    except NotImplementedError:
        result = None
    except Exception as error:
        raise make_env_error("render", error) from error
    mujoco = sys.modules.get("mujoco")
    if (
        result is None
        and mujoco
        and isinstance(getattr(env.unwrapped, "data", None), mujoco.MjData)
    ):
        result = render_simulator(env.unwrapped)
    return compress_frame(result)


def compress_frame(result: Any) -> bytes:
    """Take gray, RGB or RGBA, with channels first or last, in 0 to 255 or as floats in 0 to 1."""
    if isinstance(result, list) and result and np.ndim(result[-1]) == 3:  # "rgb_array_list"
        result = result[-1]
    if result is None or isinstance(result, str):
        raise UserError(
            "People need to see the environment, and it does not render. Make its render return an "
            "image under the render mode 'rgb_array', or use a synthetic --rater."
        )
    image = np.asarray(result)
    if image.ndim == 2:
        image = image[..., None]
    elif image.ndim == 3 and image.shape[2] not in _CHANNEL_COUNTS and len(image) <= 4:
        image = np.moveaxis(image, 0, -1)
    if image.ndim != 3 or image.shape[2] not in _CHANNEL_COUNTS or not image.size:
        raise UserError(
            f"People need to see the environment, and its render gave shape {image.shape}. It "
            "must give an array of height x width x 3."
        )
    stride = math.ceil(max(image.shape) / _MAX_SIDE)
    image = _convert_to_bytes(image[::stride, ::stride, :3])
    image = np.ascontiguousarray(np.broadcast_to(image, (*image.shape[:2], 3)))
    return frames.compress_array(image).tobytes()


def decompress_frame(data: bytes) -> Array:
    return frames.decompress_array(np.frombuffer(data, dtype=np.uint8))


def _convert_to_bytes(image: Array) -> Array:
    if image.dtype == np.uint8:
        return image
    values = np.nan_to_num(image.astype(np.float32))
    # Below 2, since interpolation and lighting overshoot 1.
    scale = 255 if image.dtype.kind in "fb" and values.max() < 2 else 1
    return (scale * values).round().clip(0, 255).astype(np.uint8)
