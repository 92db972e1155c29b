"""Invalid arguments, extreme numbers, unusable paths and unsupported operating systems."""

import os
import socket
from pathlib import Path

import pytest

import rlhf
from rlhf.core import text_files
from rlhf.runtime.process import ManagedProcess
from tests.support.settings import TINY, TINY_FLAGS
from tests.support.stored_run import StoredRun

LONG_NAME = "x" * 300
HUGE_INTEGER = "9" * 23
QUICK_FLAGS = ["--rater=oracle", "--labels=4", "--steps=1024", *TINY_FLAGS]
POSITIVE_SETTINGS = [
    "clip_seconds",
    "fit_rate",
    "reward_spread",
    "learning_rate",
    "ppo_clip",
    "gamma",
]


def assert_rejected(result, cause):
    code, output, errors = result
    assert code != 0 and output == ""
    assert cause in errors and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "Hoper"], "Did you mean 'hopper'?"),
        (["train", "hopper", "--labels=0"], "labels cannot be 0"),
        (["train", "hopper", "--labels=many"], "--labels"),
        (["train", "hopper", "--gamma=nan"], "gamma cannot be nan"),
        (["train", "hopper", "--rater=me"], "oracle"),
        (["train", "hopper", "--lables=3"], "--labels"),
        (["train", "hopper", "--port=99999"], "--port"),
        (["train", "hopper", "--name", "two\nlines"], "cannot name a run"),
        (["train", "hopper", "--config=none.toml"], "Cannot read none.toml"),
        (["train", "pendulum", "--clip-seconds=9", "--restart-seconds=2"], "does not fit"),
        (["train", "ant", "--envs=4096", "--rollout-steps=4096"], "at most"),
        (["train", "ALE/Boxng-v5"], "Did you mean 'ALE/Boxing-v5'?"),
        (["train", "pong", "--algo=trpo"], "ppo or a2c"),
        (["train", "pong", "--recent-steps=500000"], "recent_steps would hold"),
        (["train", "pong", "--device=tpu"], "device cannot be 'tpu'"),
        (["train", "pong", "--device=cuda:99"], "no device cuda:99"),
        (["train", "hopper", "--sticky=0.25"], "Only Atari games"),
        (["resume", "run"], "no database"),
        (["video", "run", "rlhf.db"], "must end in .mp4"),
        (["video", "run", "missing/a.mp4"], "no directory"),
    ],
)
def test_invalid_argument_is_rejected_before_any_file_is_written(
    run_cli, tmp_path, arguments, cause
):
    assert_rejected(run_cli(*arguments), cause)
    assert list(tmp_path.iterdir()) == []


def test_port_in_use_is_rejected_before_run_is_stored(run_cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code, _, errors = run_cli("train", "hopper", f"--port={server.getsockname()[1]}")
    assert code != 0 and "in use" in errors and not Path("rlhf.db").exists()


def test_eval_rejects_unknown_or_untrained_run(run_cli, stored):
    assert "Did you mean 'run'?" in run_cli("eval", "rum")[2]
    assert "not saved an agent" in run_cli("eval", "run")[2]


@pytest.mark.parametrize("name", POSITIVE_SETTINGS)
def test_subnormal_setting_is_rejected_before_run_is_stored(run_cli, name):
    flag = f"--{name.replace('_', '-')}=1e-308"
    assert_rejected(run_cli("train", "reacher", *QUICK_FLAGS, flag), f"{name} cannot be 1e-308")
    assert not Path("rlhf.db").exists()


def test_stored_run_with_subnormal_setting_is_listed(db, run_json):
    StoredRun(db, clip_seconds=1e-308, label_decay=1e308)
    assert [run["name"] for run in run_json("runs")] == ["run"]


@pytest.mark.parametrize(
    "line", ["fps = 5e-324", "fps = 1e-307", "episode_seconds = 1e-308", "episode_seconds = 1e308"]
)
def test_extreme_task_duration_is_rejected(run_cli, line):
    Path("task.toml").write_text(f'env = "CartPole-v1"\n{line}')
    assert_rejected(run_cli("train", "task.toml", *QUICK_FLAGS), line.split()[0])
    assert not Path("rlhf.db").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["eval", "run", f"--seed={HUGE_INTEGER}"], "--seed"),
        (["video", "run", "agent.mp4", f"--seed={HUGE_INTEGER}"], "--seed"),
        (["compare", "run", "other", f"--seed={HUGE_INTEGER}"], "--seed"),
        (["train", "reacher", f"--seed={HUGE_INTEGER}"], "seed cannot be"),
        (["train", "reacher", f"--device=cuda:{'9' * 5000}"], "device cannot be"),
        (["runs", "--db=~nobody2/x"], "home directory"),
        (["runs", "--db=/dev/zero"], "regular file"),
        (["runs", f"--db={LONG_NAME}"], "too long"),
        (["backup", LONG_NAME], "too long"),
        (["export", "run", LONG_NAME, "--film"], "too long"),
        (["video", "run", f"{LONG_NAME}.mp4"], "too long"),
        (["video", "run", f"{LONG_NAME}/agent.mp4"], "too long"),
        (["train", f"{LONG_NAME}.toml"], "too long"),
        (["sweep", "."], "Is a directory"),
        (["eval", "run\udcff"], "Argument 2 is not valid"),
        (["raters", "add", "run", "--name=M\udcfcller"], "Argument 4 is not valid"),
        (["train", "reacher", *QUICK_FLAGS, "--goal=\udcff"], "is not valid"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_unusable_argument_is_rejected_in_one_line(run_cli, stored, arguments, cause):
    assert_rejected(run_cli(*arguments), cause)


def test_infinite_stream_is_rejected(run_cli, stored):
    assert_rejected(run_cli("train", "reacher", "--config=/dev/zero"), "over 100,000 bytes")
    assert_rejected(run_cli("study", "set", "run", "--consent=/dev/zero"), "over 80,000 bytes")


def test_named_pipe_without_writer_is_rejected(run_cli, monkeypatch):
    monkeypatch.setattr(text_files, "_STREAM_TIMEOUT_SECONDS", 0.01)
    os.mkfifo("pipe")
    assert_rejected(run_cli("sweep", "pipe"), "did not end")
    assert_rejected(run_cli("runs", "--db=pipe"), "regular file")


def test_windows_is_rejected_before_anything_is_stored(run_cli, monkeypatch):
    Path("sweep.toml").write_text('task = "reacher"\nreward = "true"\nsteps = 1')
    monkeypatch.delattr(os, "killpg")
    for call in (
        lambda: rlhf.train("reacher", reward="true", steps=1, **TINY),
        lambda: rlhf.resume("run"),
        lambda: rlhf.sweep("sweep.toml"),
        lambda: ManagedProcess("worker", "module:function", "rlhf.db"),
    ):
        with pytest.raises(rlhf.UserError, match="WSL"):
            call()
    assert_rejected(run_cli("train", "reacher", *QUICK_FLAGS), "WSL")
    assert list(Path().iterdir()) == [Path("sweep.toml")]
