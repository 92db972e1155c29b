"""A clip's frames are what the environment's own `render` shows at the clip's steps."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rlhf.config.resolution import resolve_settings
from rlhf.config.tasks import find_task
from rlhf.envs.custom.capture import compress_frame, decompress_frame
from rlhf.envs.mujoco import gl
from tests.support import awkward_envs as envs
from tests.support.rollouts import open_rollouts
from tests.support.toy_envs import train_run
from tests.support.video import decode_video


def render_clip(task, clip):
    return np.stack([*task.make_renderer().render_frames(clip.render_states)])


@pytest.mark.parametrize(
    ("make_env", "mode"),
    [
        (envs.Walk, "replay"),
        (envs.GlobalGenerator, "replay"),
        (envs.OldStyle, "replay"),
        (envs.OnePerProcess, "replay"),
        (lambda: envs.Inverted(envs.Inverted(envs.Walk())), "replay"),
        (envs.Unseedable, "every step"),
        (envs.HiddenRandomness, "every step"),
        (envs.Trail, "every step"),
    ],
)
def test_frames_match_their_steps_and_replay_is_used_only_if_exact(make_env, mode):
    options = {"rater": "module:function", "record_frames": True}  # such a rater gets infos
    with open_rollouts(make_env, 60, **options) as (task, settings, collect_rollout):
        assert mode in task.describe_execution(settings)["frames"]
        steps = collect_rollout()
        for first, copy in (3, 0), (52, 2), (25, 1):
            clip = steps[first : first + 6, copy]
            colors = [json.loads(info)["color"] for info in clip.infos]
            if make_env is envs.Trail:
                colors = 10 * (first % 20 + np.arange(1, 7))
            expected = [*map(envs.draw_frame, clip.next_observations[:, 0], colors)]
            np.testing.assert_array_equal(render_clip(task, clip), expected)


def test_only_the_chosen_clips_are_rendered():
    with open_rollouts(envs.CountedRender, 200, rater="human") as (task, _, collect_rollout):
        Path("renders.txt").unlink()
        render_clip(task, collect_rollout()[42:50, 1])
    assert 8 <= len(Path("renders.txt").read_text()) <= 13


def test_run_renders_live_once_a_replay_looks_different(caplog):
    colors = []

    def rate(left, right):
        colors.append(np.median(left.frames))
        return "tie"

    options = {"envs": 2, "first_steps": 2000, "recent_steps": 64, "steps": 4096, "rounds": 2}
    train_run(envs.LateRepaint, rater=rate, record_frames=True, **options)
    assert caplog.text.count("--live-frames") == 1 and 222 in colors


def test_mujoco_goal_that_render_moves_is_shown_in_place():
    with open_rollouts(envs.MovedGoal, 40, record_frames=True) as (task, _, collect_rollout):
        steps = collect_rollout()[5::10, 0]
        columns = [render_clip(task, steps[[n]])[0, ..., 0].sum(0).argmax() for n in range(4)]
    goals = steps.next_observations[:, 0]
    assert (
        len(set(goals)) == 2 and np.sign(np.array(columns) - 16).tolist() == np.sign(goals).tolist()
    )


def test_pixel_observations_survive_other_renderers():
    gl.get_context().make_current()
    options = {"rater": "human", "envs": 2, "steps": 3}
    with open_rollouts(envs.make_pixel_pendulum, **options) as (task, _, collect_rollout):
        steps = collect_rollout()[:1]
        for copy in 0, 1:
            [frame] = render_clip(task, steps[:, copy])
            assert frame.std() > 10
            assert steps.next_observations[0, copy].mean() == pytest.approx(
                frame.mean() / 255, 1e-3
            )


def test_rendering_or_dropping_one_env_leaves_another_intact():
    script = """if True:
        import gc, numpy as np, rlhf
        def make(task):
            env = rlhf.make_env(task, render_mode="rgb_array")
            quality, renderer = env.unwrapped.model.vis.quality, env.unwrapped.mujoco_renderer
            quality.shadowsize = quality.offsamples = 0
            renderer.width = renderer.height = 32
            env.reset(seed=0)
            return env, env.render().copy()
        first, expected = make("hopper")
        closed, dropped = make("reacher")[0], make("Reacher-v5")[0]
        assert expected.std() > 10 and np.array_equal(first.render(), expected)
        closed.close()
        del closed, dropped
        gc.collect()
        assert np.array_equal(first.render(), expected)"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


IMAGE = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "result",
    [
        IMAGE / 255,
        IMAGE.astype(float),
        IMAGE.astype(np.int64),
        IMAGE.transpose(2, 0, 1),
        np.dstack([IMAGE, IMAGE[..., 0]]),
        [0 * IMAGE, IMAGE],
        IMAGE.tolist(),
    ],
)
def test_each_image_layout_gives_the_same_frame(result):
    np.testing.assert_array_equal(decompress_frame(compress_frame(result)), IMAGE)


def test_frames_that_change_size_are_not_distorted():
    shapes = (301, 601, 3), (100, 100, 3)
    states = [compress_frame(np.full(shape, 200, np.uint8)) for shape in shapes]
    (first, second), _ = decode_video(find_task(envs.Walk).make_renderer().render_video(states))
    assert first.shape == (302, 602, 3) and first.min() > 190
    assert (second[..., 0] > 100).sum() == pytest.approx(301**2, rel=0.02)


def test_slow_task_gives_a_person_the_first_pair_without_a_long_warmup():
    for env_class, is_slow in (envs.Walk, False), (envs.Sleepy, True):
        task, options = find_task(env_class), {"first_steps": 6400}
        settings = resolve_settings(task, {"envs": 16, "filmed": 1})
        assert (resolve_settings(task.adapt_defaults(settings), {}).first_steps == 1) == is_slow
        assert resolve_settings(task.adapt_defaults(settings), options).first_steps == 6400


def test_check_reports_the_task_and_writes_a_clip(run_json, run_cli):
    Path("walk.toml").write_text('factory = "tests.support.awkward_envs:GlobalState"')
    report = run_json("check", "walk.toml", "--envs=2")
    assert report["spaces"]["observation"].endswith("as a vector of 1")
    assert "interfere" in report["copies"] and "replay" in report["frames"]
    assert 0 < report["first_pair_seconds"] < report["training_seconds"]
    assert report["steps_per_second"] > report["frames_per_second"] > 0
    assert decode_video(Path("walk-sample.mp4").read_bytes())[1] == pytest.approx(1.6, abs=0.1)

    Path("blind.toml").write_text('factory = "tests.support.toy_envs:EarlyTerminationEnv"')
    code, output, _ = run_cli("check", "blind.toml", "--envs=2")
    assert code == 0 and "does not render" in output and not Path("blind-sample.mp4").exists()
    assert not Path("rlhf.db").exists()
