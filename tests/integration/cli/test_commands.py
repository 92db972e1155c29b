"""Commands from end to end, in the test's process where possible."""

import json
import os
import subprocess
from pathlib import Path

import av

import rlhf
from rlhf.envs.registry import TASKS
from rlhf.storage.repositories import runs
from tests.support.paths import ROOT
from tests.support.processes import rlhf_command
from tests.support.queries import query_run
from tests.support.settings import TINY_FLAGS
from tests.support.sweeps import SWEEP_OPTIONS

ORACLE_FLAGS = ["--rater=oracle", "--labels=10", "--steps=4096", *TINY_FLAGS]


def test_train_eval_video_and_resume_return_documented_json(run_cli, run_json):
    assert run_json("runs") == [] and not Path("rlhf.db").exists()
    name = "it's [bold]my[/bold] :smile: run"
    run = {"name": name, "task": "reacher", "status": "finished", "steps": 4096, "labels": 10}
    assert run_json("train", "reacher", "--name", name, *ORACLE_FLAGS) == run
    assert run_json("runs") == [run]
    assert name in run_cli("runs")[1]
    assert run_json("resume", name) == run

    score = run_json("eval", name)
    assert score == rlhf.evaluate(name) and score["episodes"] == 10
    assert -20 < score["true_return"] < 0
    assert run_json("video", name, "agent.mp4") == {"path": "agent.mp4", "step": 4096}
    with av.open("agent.mp4") as video:
        assert video.streams.video[0].frames == 50

    assert run_json("resume", name, "--labels=15") == run | {"labels": 15, "steps": 6144}
    assert run_json("resume", name, "--steps=10240") == run | {"labels": 15, "steps": 10240}


def test_tasks_and_doctor_create_no_database(run_json):
    assert [task["name"] for task in run_json("tasks")] == list(TASKS)
    assert [result["ok"] for result in run_json("doctor")] == [True] * 5
    assert not Path("rlhf.db").exists()


def test_doctor_reports_each_failure_with_fix():
    command = rlhf_command("doctor", "--json", "--db=missing/x.db")
    process = subprocess.run(command, capture_output=True, env=os.environ | {"MUJOCO_GL": "wrong"})
    failures = {row["check"]: row["detail"] for row in json.loads(process.stdout) if not row["ok"]}
    assert process.returncode == 1 and "encoding" not in failures
    assert "MUJOCO_GL" in failures["rendering"] and "--db" in failures["database"]


def test_true_reward_run_needs_no_rater_or_server(run_cli):
    code, output, _ = run_cli(
        "train", "reacher", "--reward=true", "--steps=2048", "--port=1", *TINY_FLAGS
    )
    assert code == 0 and "http" not in output and "\x1b" not in output
    assert "steps 2,048/2,048" in output
    assert "takes no labels" in run_cli("resume", "reacher-1", "--labels=5")[2]
    assert query_run(runs.get_run, "reacher-1").status == "finished"


def test_huge_label_decay_trains(run_json):
    flags = "--rater=oracle", "--labels=4", "--steps=1024", "--label-decay=1e308", *TINY_FLAGS
    assert run_json("train", "reacher", *flags)["labels"] == 4


def test_or_resume_rejects_different_options(run_cli):
    rlhf.train(**SWEEP_OPTIONS, name="run")
    command = "train", "reacher", "--name=run", "--or-resume"
    assert run_cli(*command, "--labels=12")[0] == 0
    assert "started with labels 12, not 13" in run_cli(*command, "--labels=13")[2]


def test_documented_python_example_runs(capsys):
    page = (ROOT / "docs" / "commands.md").read_text()
    exec(page.split("```python")[1].split("```")[0], {})
    assert "'episodes': 10" in capsys.readouterr().out
