"""Seeds, checkpoint steps and output files of `rlhf eval` and `rlhf video`."""

import shutil
import stat
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rlhf
from rlhf.envs.mujoco.env import MujocoEnv
from rlhf.envs.mujoco.rendering import MujocoRenderer
from tests.support.settings import TINY
from tests.support.video import decode_video


@pytest.fixture(scope="module")
def trained_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "rlhf.db"
    rlhf.train("reacher", name="run", db=path, reward="true", steps=1024, **TINY)
    return path


@pytest.fixture
def trained_run(trained_database):
    """Copy a database with the finished run "run" to the default location."""
    shutil.copy(trained_database, "rlhf.db")


@pytest.fixture
def reset_seeds(trained_run, monkeypatch):
    """The seeds with which MuJoCo environments are reset after training."""
    seeds, reset = [], MujocoEnv.reset

    def record_reset(self, *, seed=None, options=None):
        seeds.append(seed)
        return reset(self, seed=seed, options=options)

    monkeypatch.setattr(MujocoEnv, "reset", record_reset)
    return seeds


def test_evaluation_seeds_share_no_episodes(reset_seeds):
    for seed in 0, 1, 2, 10, 2**32 - 1, 2**32, 2**64 - 1:
        rlhf.evaluate("run", seed=seed)
    assert reset_seeds[:10] == list(range(10))
    assert len(set(reset_seeds)) == len(reset_seeds) == 70
    assert max(reset_seeds) < 2**32


def test_video_shows_first_evaluation_episode(reset_seeds, run_json):
    run_json("eval", "run", "--seed=7", "--episodes=1")
    run_json("video", "run", "agent.mp4", "--seed=7")
    assert reset_seeds == [reset_seeds[0]] * 2


@pytest.mark.parametrize(
    "arguments", [{"seed": 10**23}, {"seed": -1}, {"seed": 0.5}, {"episodes": 10**23}]
)
def test_evaluate_rejects_out_of_range_argument(arguments):
    with pytest.raises(rlhf.UserError, match=f"{next(iter(arguments))} cannot be"):
        rlhf.evaluate("run", **arguments)


def test_eval_and_video_report_checkpoint_step(trained_run, run_cli, run_json):
    assert rlhf.evaluate("run@500000", episodes=1)["step"] == 1024
    for command in ["eval", "run@500000", "--episodes=1"], ["video", "run@500000", "agent.mp4"]:
        assert "step 1,024" in run_cli(*command)[1]
        assert run_json(*command)["step"] == 1024


def test_video_replaces_only_its_own_output_unless_forced(trained_run, run_cli):
    path = Path("agent.mp4")
    path.write_bytes(b"user data")
    path.chmod(0o600)
    code, _, errors = run_cli("video", "run", "agent.mp4")
    assert code == 1 and "--force" in errors and path.read_bytes() == b"user data"

    assert run_cli("video", "run", "agent.mp4", "--force")[0] == 0
    first_frames, _ = decode_video(path.read_bytes())
    assert run_cli("video", "run", "agent.mp4", "--seed=1")[0] == 0
    second_frames, _ = decode_video(path.read_bytes())
    assert len(second_frames) == 50 and not np.array_equal(first_frames, second_frames)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert {entry.name for entry in Path().iterdir()} == {"agent.mp4", "rlhf.db"}


def test_forced_video_replaces_symlink_and_never_database(trained_run, run_cli):
    Path("rlhf.db").rename("data.mp4")
    database_bytes = Path("data.mp4").read_bytes()
    Path("link.mp4").symlink_to("data.mp4")
    assert "is the database" in run_cli("video", "run", "data.mp4", "--force", "--db=data.mp4")[2]
    assert run_cli("video", "run", "link.mp4", "--force", "--db=data.mp4")[0] == 0
    assert not Path("link.mp4").is_symlink() and Path("data.mp4").read_bytes() == database_bytes


def test_video_keeps_file_created_during_rendering(trained_run, run_cli, monkeypatch):
    def render_video(self, render_states):
        Path("agent.mp4").write_bytes(b"user data")
        return b"video"

    monkeypatch.setattr(MujocoRenderer, "render_video", render_video)
    assert "--force" in run_cli("video", "run", "agent.mp4")[2]
    assert Path("agent.mp4").read_bytes() == b"user data"


def test_cheetah_policy_runs_on_unwrapped_gymnasium_env():
    rlhf.train("cheetah", name="run", db="other.db", reward="true", steps=1, **TINY)
    env, policy = gym.make("HalfCheetah-v5"), rlhf.load_policy("run", db="other.db")
    observation, _ = env.reset(seed=0)
    action, state = policy.predict(observation)
    assert state is None and env.action_space.contains(action)
    assert (policy.predict(observation)[0] == action).all()
    assert (policy.predict(observation, deterministic=False)[0] != action).any()
