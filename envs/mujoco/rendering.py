"""Rendering stored joint positions, with aids for the rater: a trail, a start line and shadows."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import mujoco
import numpy as np

from rlhf.core.transitions import Array
from rlhf.envs.mujoco import gl
from rlhf.envs.mujoco.env import make_env
from rlhf.envs.mujoco.render_model import TILE_PERIOD, build_render_model
from rlhf.envs.mujoco.task import Camera, MujocoTask
from rlhf.envs.video import encode_video

WIDTH, HEIGHT = 400, 328

_MIN_FRAME_RATE = 20  # frames a second; slower decisions are interpolated
_TRAIL_SECONDS, _LINE_PIXELS, _START_LINE_EXTENT = 1.5, 3, np.array([0, 8, 0])
_VISIBLE_HEIGHT = 0.37  # above and below the look-at point, per meter of distance, less a margin
_SHADOW = np.array([0.68, 0.72, 0.77, 1], dtype=np.float32)
_LINE = np.array([0.95, 0.6, 0.2, 1], dtype=np.float32)
_IDENTITY, _ORIGIN = np.eye(3).ravel(), np.zeros(3)


class MujocoRenderer:
    def __init__(self, task: MujocoTask) -> None:
        gl.get_context()
        model_path, self.task = make_env(task).simulator.fullpath, task
        self._model = build_render_model(model_path, task.camera, task.marker, (WIDTH, HEIGHT))
        self._data = mujoco.MjData(self._model)
        is_robot = self._model.body_rootid[self._model.geom_bodyid] == 1
        self._limb_ids = np.flatnonzero(is_robot & (self._model.geom_group == 0))
        self._marker_id = self._model.geom("marker").id

        self._scene = mujoco.MjvScene(self._model, maxgeom=1000)
        for flag in "SHADOW", "REFLECTION", "HAZE", "FOG", "SKYBOX":
            self._scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = 0
        self._options, self._camera = mujoco.MjvOption(), mujoco.MjvCamera()
        self._camera.azimuth, self._camera.elevation = 90, task.camera.elevation
        self._camera.distance = task.camera.distance
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)

    def render_frames(self, render_states: Iterable[Array]) -> Iterator[Array]:
        return self._render_poses(render_states, self.task.decision_seconds)

    def render_video(self, render_states: Iterable[Array]) -> bytes:
        poses, seconds = np.array(list(render_states)), self.task.decision_seconds
        frames_per_step = max(1, round(_MIN_FRAME_RATE * seconds))
        times = np.arange(len(poses) * frames_per_step) / frames_per_step
        joints = [np.interp(times, np.arange(len(poses)), joint) for joint in poses.T]
        frame_seconds = seconds / frames_per_step
        return encode_video(self._render_poses(np.stack(joints, 1), frame_seconds), frame_seconds)

    def _render_poses(self, poses: Iterable[Array], frame_seconds: float) -> Iterator[Array]:
        """Yield (HEIGHT, WIDTH, 3) uint8 frames."""
        model, data, camera = self._model, self._data, self.task.camera
        trail: deque[Array] = deque(maxlen=round(_TRAIL_SECONDS / frame_seconds / 2))
        start_x = None
        for index, pose in enumerate(poses):
            data.qpos[:] = pose
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            self._aim_camera()
            start_x = self._camera.lookat[0] if start_x is None else start_x
            marker_position = data.geom_xpos[self._marker_id].copy()
            categories = mujoco.mjtCatBit.mjCAT_ALL
            mujoco.mjv_updateScene(
                model, data, self._options, None, self._camera, categories, self._scene
            )
            for start, end in pairwise([*trail, marker_position]):
                self._add_line(start, end)
            trail.extend([marker_position] * (index % 2 == 0))
            if camera.follows and camera.shows_floor:
                self._add_floor_marks(start_x)
            yield gl.render_scene(self._scene, self._context, WIDTH, HEIGHT)

    def _aim_camera(self) -> None:
        """Follow the robot at a constant scale, and leave the usual height only to keep it in."""
        data, camera = self._data, self.task.camera
        heights = data.geom_xpos[[*self._limb_ids, self._marker_id], 2]
        reach = self._measure_limbs()[:, 2]
        top = max((heights[:-1] + reach).max(), heights[-1] + self.task.marker.radius)
        bottom, visible = (heights[:-1] - reach).min(), _VISIBLE_HEIGHT * camera.distance
        height = max(min(camera.height, bottom + visible), top - visible)
        self._camera.lookat[:] = *(data.subtree_com[1, :2] * camera.follows), height
        data.mocap_pos[0, :2] = TILE_PERIOD * np.round(self._camera.lookat[:2] / TILE_PERIOD)
        mujoco.mj_kinematics(self._model, data)

    def _measure_limbs(self) -> Array:
        """(limbs, 3): each capsule's half extent along the world's axes."""
        radius, half_length = self._model.geom_size[self._limb_ids, :2].T[..., None]
        return np.asarray(np.abs(self._data.geom_xmat[self._limb_ids, 2::3]) * half_length + radius)

    def _add_line(self, start: Array, end: Array) -> None:
        line = self._add_geom(mujoco.mjtGeom.mjGEOM_LINE, _ORIGIN, _ORIGIN, _IDENTITY, _LINE)
        mujoco.mjv_connector(line, mujoco.mjtGeom.mjGEOM_LINE, _LINE_PIXELS, start, end)

    def _add_floor_marks(self, start_x: float) -> None:
        """Add the start line, and under each limb a patch that is far cheaper than a shadow map."""
        data, floor_height = self._data, self._data.mocap_pos[0, 2] + 0.006
        center = np.array([start_x, self._camera.lookat[1], floor_height - 0.002])
        self._add_line(center - _START_LINE_EXTENT, center + _START_LINE_EXTENT)
        for limb_id in self._limb_ids:
            radius, half_length = self._model.geom_size[limb_id, :2]
            x, y = data.geom_xmat[limb_id, [2, 5]]
            cos, sin = np.cos(angle := np.arctan2(y, x)), np.sin(angle)
            self._add_geom(
                mujoco.mjtGeom.mjGEOM_ELLIPSOID,
                np.array([half_length * np.hypot(x, y) + 1.2 * radius, 1.2 * radius, 0.001]),
                np.array([*data.geom_xpos[limb_id, :2], floor_height]),
                np.array([cos, -sin, 0, sin, cos, 0, 0, 0, 1]),
                _SHADOW,
            )

    def _add_geom(self, kind: Any, size: Array, position: Array, matrix: Array, rgba: Array) -> Any:
        geom = self._scene.geoms[self._scene.ngeom]
        mujoco.mjv_initGeom(geom, kind, size, position, matrix, rgba)
        self._scene.ngeom += 1
        return geom


def make_renderer(task: MujocoTask) -> MujocoRenderer:
    """Return a cached renderer, since each compiles a model and allocates GL resources."""
    if (key := (task.env_id, task.camera, task.decision_seconds)) not in _renderers:
        _renderers[key] = MujocoRenderer(task)
    return _renderers[key]


_renderers: dict[tuple[str, Camera, float], MujocoRenderer] = {}
