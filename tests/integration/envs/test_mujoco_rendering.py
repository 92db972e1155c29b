import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from rlhf.envs.mujoco.presets import MUJOCO_TASKS
from rlhf.envs.registry import TASKS
from tests.support.video import decode_video


def get_initial_pose(task):
    return task.make_env().unwrapped.model.qpos0.copy()


def render_pose(renderer, pose):
    return next(renderer.render_frames([pose])).astype(int)


def find_robot(frame):
    """The scenery is near gray, and its lines are too thin to fill a 4 x 4 block."""
    return sliding_window_view(np.ptp(frame, axis=-1) > 50, (4, 4)).all((-2, -1))


def test_each_robot_fills_the_frame_and_renderers_can_be_interleaved():
    cases = [(task.make_renderer(), get_initial_pose(task)) for task in MUJOCO_TASKS]
    frames = [render_pose(renderer, pose) for renderer, pose in cases]
    for (renderer, pose), frame in zip(cases, frames, strict=True):
        mask = find_robot(frame)
        rows, columns = np.nonzero(mask)
        extent = max(np.ptp(rows) / len(mask), np.ptp(columns) / mask.shape[1])
        assert extent > (0.55 if renderer.task.camera.follows else 0.35), renderer.task.name
        assert not mask[[0, -1]].any() and not mask[:, [0, -1]].any()
        assert np.abs(render_pose(renderer, pose) - frame).max() <= 2


def test_camera_rises_to_keep_a_jumping_robot_in_frame():
    pose = get_initial_pose(TASKS["hopper"])
    pose[1] += 1.5
    mask = find_robot(render_pose(TASKS["hopper"].make_renderer(), pose))
    assert mask.sum() > 2000 and not mask[[0, -1]].any()


@pytest.mark.parametrize("name", ["hopper", "cheetah", "ant", "swimmer"])
def test_camera_follows_a_distant_robot_and_the_floor_shows_motion(name):
    renderer, pose = TASKS[name].make_renderer(), get_initial_pose(TASKS[name])
    x_axis = np.eye(len(pose))[0]
    origin, distant, shifted = (render_pose(renderer, pose + x * x_axis) for x in (0, 500, 500.25))
    assert np.abs(distant - origin).mean() < 1  # the floor's tiles repeat every 2 m
    assert (np.abs(distant - shifted) > 15).mean() > 0.03


def test_trail_shows_the_path_so_far_and_not_that_of_another_clip():
    renderer, poses = TASKS["reacher"].make_renderer(), np.zeros((20, 4))
    poses[:, 0] = np.linspace(0, 3, 20)
    *_, with_trail = renderer.render_frames(poses)
    assert 500 < (with_trail != render_pose(renderer, poses[-1])).any(-1).sum() < 3000


@pytest.mark.parametrize(("name", "frames_per_step"), [("hopper", 1), ("swimmer", 3)])
def test_video_frames_align_with_steps_in_real_time(name, frames_per_step):
    task = TASKS[name]
    renderer, poses = task.make_renderer(), np.tile(get_initial_pose(task), (8, 1))
    poses[:, 2] = 0.4 * np.arange(8)
    video = renderer.render_video(poses)
    frames, seconds = decode_video(video)
    expected = np.array([*renderer.render_frames(poses)], dtype=np.int16)
    nearest_indices = [
        np.abs(expected - frame).mean((1, 2, 3)).argmin()
        for frame in frames[::frames_per_step].astype(np.int16)
    ]
    assert nearest_indices == list(range(8))
    assert seconds == pytest.approx(8 * task.decision_seconds, abs=0.005)
    assert video.index(b"moov") < video.index(b"mdat")  # faststart, for progressive playback
