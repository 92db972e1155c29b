"""A task's model restyled for viewing: fast to render in software, and easy to read."""

from itertools import product
from typing import Any

import mujoco
import numpy as np

from rlhf.envs.mujoco.task import Camera, Marker

TILE_PERIOD = 2.0  # meters after which the scenery looks the same

_WALL = [0.89, 0.93, 0.97, 1]
_FLOOR, _TILE = [0.93, 0.94, 0.95, 1], [0.77, 0.80, 0.83, 1]
_FIXTURE = [0.55, 0.58, 0.62, 1]
_TORSO, _MARKER, _EYE = [0.93, 0.47, 0.16, 1], [1.0, 0.74, 0.10, 1], [0.05, 0.05, 0.08, 1]
_LIMBS = [[0.22, 0.47, 0.85, 1], [0.13, 0.66, 0.52, 1]]  # alternating, so that legs differ
_FOOT_SHADE = [0.5, 0.5, 0.5, 1]
_TARGET, _TARGET_SCALE = [0.9, 0.08, 0.08, 1], 1.8

_AMBIENT, _DIFFUSE, _EMISSION = 0.6, 0.45, 0.3
_WALL_DISTANCE, _SCENERY_EXTENT = 1.5, 12.0  # meters
_Rectangle = tuple[float, float, float, float]  # x range, then y range


def build_render_model(
    model_path: str, camera: Camera, marker: Marker, size: tuple[int, int]
) -> Any:
    """Return a model with the simulated model's joints, a "marker" geom and a mocap scenery body.

    Nothing is textured: in software, a textured floor and sky take three quarters of the time.
    """
    spec = mujoco.MjSpec.from_file(model_path)
    planes = [geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
    floor_height = float(planes[0].pos[2]) if camera.shows_floor else -_SCENERY_EXTENT / 4
    for element in [*spec.lights, *spec.materials, *spec.textures, *spec.sites, *planes]:
        spec.delete(element)
    spec.compiler.settotalmass = -1  # deprecated, and irrelevant to rendering
    _color_robot(spec)
    _add_marker(spec, marker)
    _add_scenery(spec, camera, floor_height)

    visual = spec.visual
    visual.global_.offwidth, visual.global_.offheight = size
    visual.quality.offsamples = visual.quality.shadowsize = 0
    visual.quality.numslices, visual.quality.numstacks, visual.quality.numquads = 12, 6, 1
    visual.headlight.ambient, visual.headlight.diffuse = [_AMBIENT] * 3, [_DIFFUSE] * 3
    visual.headlight.specular = [0] * 3
    spec.stat.extent, visual.map.znear, visual.map.zfar = camera.distance, 0.05, 30
    return spec.compile()


def _color_robot(spec: Any) -> None:
    for geom in spec.geoms:
        geom.material, geom.rgba = "", _FIXTURE
    root = spec.worldbody.bodies[0]
    for geom in root.geoms:
        geom.rgba = _TORSO
    for index, limb in enumerate(root.bodies):
        for body in [limb, *limb.find_all("body")]:
            is_foot = body is not limb and not body.bodies
            for geom in body.geoms:
                geom.rgba = np.multiply(_LIMBS[index % 2], _FOOT_SHADE if is_foot else 1)
                geom.size[0] *= 1.05 if is_foot else 1  # equal radii would flicker at the joint
    if target := spec.geom("target"):
        target.rgba, target.size = _TARGET, _TARGET_SCALE * target.size


def _add_marker(spec: Any, marker: Marker) -> None:
    body, sphere = spec.body(marker.body), mujoco.mjtGeom.mjGEOM_SPHERE
    size = np.array([marker.radius, 0, 0])
    _add_decoration(body, name="marker", type=sphere, pos=marker.position, size=size, rgba=_MARKER)
    for side in (-1, 1) if marker.is_head else ():
        position = marker.position + marker.radius * np.array([0.5, 0.58 * side, 0.42])
        _add_decoration(body, type=sphere, pos=position, size=0.27 * size, rgba=_EYE)


def _add_scenery(spec: Any, camera: Camera, floor_height: float) -> None:
    """Add a tiled floor, and for a side view a wall with a line at each half meter of height."""
    body = spec.worldbody.add_body(name="scenery", mocap=True, pos=[0, 0, floor_height])
    spec.add_material(name="scenery", emission=_EMISSION)
    extent, side = _SCENERY_EXTENT, TILE_PERIOD / 2
    depth = _WALL_DISTANCE if camera.is_side_view else extent

    def add_mesh(rectangles: list[_Rectangle], rgba: list[float], **pose: Any) -> None:
        """The color is divided by the light that falls on it, so that it is drawn as given."""
        angle = np.radians(camera.elevation)
        incidence = np.cos(angle) if "quat" in pose else -np.sin(angle)
        color = [*np.divide(rgba[:3], _EMISSION + _AMBIENT + _DIFFUSE * incidence), 1]
        vertices = [[x, y, 0] for r in rectangles for y, x in product(r[2:], r[:2])]
        faces = 4 * np.arange(len(rectangles))[:, None] + [0, 1, 3, 0, 3, 2]
        mesh = spec.add_mesh(
            name=f"scenery{len(spec.meshes)}",
            uservert=np.ravel(vertices),
            userface=faces.ravel(),
            inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
        )
        options = {"type": mujoco.mjtGeom.mjGEOM_MESH, "material": "scenery", "rgba": color}
        _add_decoration(body, meshname=mesh.name, **options, **pose)

    add_mesh([(-extent, extent, -extent, depth)], _FLOOR)
    if camera.follows:
        xs, ys = np.arange(-extent, extent, side), np.arange(depth - side, -extent, -side)
        tiles = [
            (x, x + side, y, y + side)
            for (column, x), (row, y) in product(enumerate(xs), enumerate(ys))
            if (column + row) % 2 and (y > -4 * side or not camera.is_side_view)
        ]
        add_mesh(tiles, _TILE, pos=[0, 0, 0.001])
    if camera.is_side_view:
        upright = [1, 1, 0, 0]
        add_mesh([(-extent, extent, 0, extent)], _WALL, pos=[0, depth, 0], quat=upright)
        lines = [(-extent, extent, z, z + 0.015) for z in np.arange(0, extent / 2, 0.5)]
        lines += [(x - 0.01, x + 0.01, 0, extent) for x in np.arange(-extent, extent, side)]
        add_mesh(lines, _TILE, pos=[0, depth - 0.01, 0], quat=upright)


def _add_decoration(body: Any, **attributes: Any) -> None:
    body.add_geom(contype=0, conaffinity=0, mass=0, group=1, **{"material": ""} | attributes)
