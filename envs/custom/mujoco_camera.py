"""Frames of a MuJoCo model whose environment has no `render` of its own."""

import copy
from typing import Any

import numpy as np

from rlhf.core.transitions import Array
from rlhf.envs.mujoco import gl

_WIDTH, _HEIGHT = 400, 320
_resources: dict[bytes, tuple[Any, Any]] = {}  # copies of an environment share one


def render_simulator(simulator: Any) -> Array:
    mujoco, model, data = gl.load_mujoco(), simulator.model, simulator.data
    gl.get_context().make_current()
    if (key := model.names + model.geom_type.tobytes()) not in _resources:
        _resources[key] = _create_resources(model)
    scene, context = _resources[key]
    categories, camera = mujoco.mjtCatBit.mjCAT_ALL, _choose_camera(simulator)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, categories, scene)
    return gl.render_scene(scene, context, _WIDTH, _HEIGHT)


def _create_resources(original: Any) -> tuple[Any, Any]:
    mujoco, model = gl.load_mujoco(), copy.copy(original)
    model.vis.global_.offwidth, model.vis.global_.offheight = _WIDTH, _HEIGHT
    quality = model.vis.quality
    quality.offsamples, quality.shadowsize, quality.numslices, quality.numstacks = 0, 0, 12, 6
    scene = mujoco.MjvScene(model, maxgeom=10_000)
    for flag in mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION:
        scene.flags[flag] = 0
    return scene, mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)


def _choose_camera(simulator: Any) -> Any:
    """Return the environment's camera, or its "track", or one that follows a free body."""
    mujoco, model = gl.load_mujoco(), simulator.model
    camera = mujoco.MjvCamera()
    name = getattr(simulator, "camera_name", None) or "track"
    camera_id = getattr(simulator, "camera_id", None)
    if camera_id is None or camera_id < 0:
        camera_id = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, name)
    mujoco.mjv_defaultFreeCamera(model, camera)
    if camera_id >= 0:
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera_id
    elif len(free := np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)):
        camera.lookat[:2] = simulator.data.xpos[model.jnt_bodyid[free[0]], :2]
    return camera
