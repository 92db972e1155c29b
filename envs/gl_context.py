"""Keeping several of Gymnasium's MuJoCo renderers intact in one process.

Each has its own OpenGL context, but draws into, and frees objects of, whichever is current.
"""

import os
import pkgutil
from contextlib import suppress
from functools import cache, partial
from typing import Any

import gymnasium as gym


def bind_gl_contexts(env: gym.Env[Any, Any]) -> None:
    """Make the renderer of `env`, if it has one, select its own context before it uses it."""
    renderer = vars(env.unwrapped).get("mujoco_renderer")
    if renderer is None or not hasattr(renderer, "_get_viewer"):
        return
    renderer._get_viewer = partial(_get_viewer, renderer)
    for viewer in renderer._viewers.values():
        viewer.free = partial(_free_viewer, viewer)


@cache
def choose_gl_variables() -> dict[str, str]:
    """Return MUJOCO_GL for a headless back end. Gymnasium's own choice needs a display."""
    backend = pkgutil.resolve_name("rlhf.envs.mujoco.gl:choose_backend")()
    return {"MUJOCO_GL": backend} if backend in ("egl", "osmesa") else {}


def _get_viewer(renderer: Any, render_mode: str | None) -> Any:
    if render_mode != "human" and not {"MUJOCO_GL", "DISPLAY"} & os.environ.keys():
        os.environ.update(choose_gl_variables())
    viewer = type(renderer)._get_viewer(renderer, render_mode)
    viewer.make_context_current()
    viewer.free = partial(_free_viewer, viewer)
    return viewer


def _free_viewer(viewer: Any) -> None:
    with suppress(Exception):  # at exit, the display may have been terminated first
        if resources := vars(viewer).pop("con", None):
            viewer.make_context_current()
            resources.free()
        type(viewer).free(viewer)
