"""The process's one OpenGL context."""

import os
import sys
import warnings
from ctypes.util import find_library
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.transitions import Array

_INSTALL_HINT = (
    "On Debian or Ubuntu: sudo apt-get install libegl1 libgl1-mesa-dri. "
    "MUJOCO_GL, if set, must name a working back end: egl, osmesa, glfw or cgl."
)


def load_mujoco() -> Any:
    try:
        return import_module("mujoco")
    except RuntimeError as error:  # it checks MUJOCO_GL as it loads
        raise UserError(
            f"Cannot load MuJoCo: {error}. Unset MUJOCO_GL to select a back end automatically."
        ) from None


def choose_backend() -> str:
    if configured := os.environ.get("MUJOCO_GL", "").strip().lower():
        return configured
    if sys.platform != "linux":
        return "cgl" if sys.platform == "darwin" else "glfw"
    for name, library in ("egl", "EGL"), ("osmesa", "OSMesa"):
        if find_library(library):
            return name
    return "glfw"


@cache
def get_context() -> Any:
    """Return the context, created on first use. Call from the main thread, as macOS requires."""
    mujoco, name = load_mujoco(), choose_backend()
    with warnings.catch_warnings(record=True) as caught_warnings:  # GLFW only warns when it fails
        try:
            context = import_module(f"mujoco.{name}").GLContext(16, 16)
            context.make_current()
            mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 50).free()
        except Exception as error:  # each back end raises a different exception type
            cause = str(caught_warnings[0].message if caught_warnings else error).rstrip(".")
            raise UserError(f"Cannot render with {name}: {cause}. {_INSTALL_HINT}") from error
    return context


def render_scene(scene: Any, resources: Any, width: int, height: int) -> Array:
    """Return (height, width, 3) uint8."""
    mujoco, frame = load_mujoco(), np.empty((height, width, 3), dtype=np.uint8)
    get_context().make_current()
    viewport = mujoco.MjrRect(0, 0, width, height)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, resources)
    mujoco.mjr_render(viewport, scene, resources)
    mujoco.mjr_readPixels(frame, None, viewport, resources)
    return np.ascontiguousarray(frame[::-1])
