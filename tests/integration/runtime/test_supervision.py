"""Signals, kills, label shortfalls and child process failures during training."""

import shlex
import signal
import time
from pathlib import Path

import psutil
import pytest

from rlhf.storage.repositories import judgments, metrics, pairs, runs
from tests.support.http_client import HttpClient, retry_request
from tests.support.polling import wait_until
from tests.support.processes import has_exited
from tests.support.queries import find_latest_checkpoint, query_run
from tests.support.settings import TINY_FLAGS

TRAIN_WITH_HUMAN = [
    "train",
    "pendulum",
    "--name=run",
    "--no-browser",
    "--clip-seconds=0.2",
    *TINY_FLAGS,
]
SAC_FLAGS = "--algo=sac", "--updates-per-step=0.01", "--width=16", "--threads=2"
SCHEDULE_FLAGS = "--warmup=0.1", "--label-decay=0.25", "--first-steps=1"


def answer_pairs(client, count):
    for _ in range(count):
        pair = wait_until(lambda: client.post("state")["pairs"])[0]
        client.post("answer", pair=pair["id"], attempt=pair["attempt"], answer="left", seconds=1)


def list_children(trainer):
    return psutil.Process(trainer.process.pid).children(recursive=True)


def wait_for_shortfall(shortfall):
    """Return the step at which the run blocks for `shortfall` more labels."""
    return wait_until(
        lambda: f": {shortfall} more" in (run := query_run(runs.get_run)).activity and run
    ).steps


def test_sigkill_loses_no_judgment_and_leaves_no_child_process(start_command):
    trainer = start_command(*TRAIN_WITH_HUMAN, "--labels=28", "--steps=20000", *SAC_FLAGS)
    client = HttpClient(trainer.link)
    answer_pairs(client, 20)
    saved = wait_until(
        lambda: (latest := query_run(find_latest_checkpoint)) and latest.step > 2000 and latest
    )
    offered, labels, children = (
        wait_until(lambda: client.post("state")["pairs"]),
        query_run(judgments.list_labels),
        list_children(trainer),
    )
    assert len(children) == 3

    trainer.process.kill()
    wait_until(lambda: all(map(has_exited, children)))
    assert query_run(runs.get_run).status == "interrupted"

    client = HttpClient(start_command("resume", "run", "--no-browser").link)
    state = client.post("state")
    assert (state["labels"], state["pairs"][0]) == (20, offered[0])
    assert state["steps"] >= saved.step
    answer_pairs(client, 8)
    wait_until(lambda: client.post("state")["result"])
    assert (
        query_run(judgments.list_labels)[:20] == labels
        and query_run(judgments.count_labels).labels == 28
    )
    steps = [row["step"] for row in query_run(metrics.list_metrics)]
    assert len(steps) == len(set(steps)) > 10


def test_training_blocks_on_label_shortfall_and_reports_it(start_command, run_cli):
    trainer = start_command(*TRAIN_WITH_HUMAN, "--labels=20", "--steps=20000", *SCHEDULE_FLAGS)
    client = HttpClient(trainer.link)
    before_warmup = wait_for_shortfall(2)
    answer_pairs(client, 2)
    paused = wait_for_shortfall(9)
    assert before_warmup < 10_000 <= paused < 11_000  # it trained for two of its four rounds
    time.sleep(1.5)
    assert query_run(runs.get_run).steps == paused
    assert query_run(pairs.count_remaining_answers) == 6  # only a small reserve is rendered
    answer_pairs(client, 9)
    wait_until(lambda: query_run(runs.get_run).steps > paused)

    code, _, errors = run_cli("resume", "run", "--no-browser")
    assert code != 0 and "in use by process" in errors


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_saves_and_prints_resume_command(start_command, run_cli, stop_signal):
    options = "--name=my run", "--db=rlhf.db", "--rater=oracle", "--labels=20", "--steps=20000"
    trainer = start_command("train", "reacher", *options, *TINY_FLAGS)
    wait_until(lambda: "steps" in trainer.output and query_run(find_latest_checkpoint, "my run"))
    trainer.process.send_signal(stop_signal)
    assert trainer.wait() == 130 and "Traceback" not in trainer.output
    stopped = query_run(runs.get_run, "my run")
    assert stopped.status == "stopped"
    assert 0 < query_run(find_latest_checkpoint, "my run").step == stopped.steps < 20_000

    assert run_cli(*shlex.split(trainer.output.split("Continue with: rlhf ")[1]))[0] == 0
    assert query_run(runs.get_run, "my run").status == "finished"
    assert query_run(judgments.count_labels, "my run").labels == 20


def test_render_worker_failure_is_reported_before_training(start_command, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")  # with no display
    trainer = start_command(*TRAIN_WITH_HUMAN)
    assert trainer.wait() == 1
    assert "worker has stopped: Cannot render with glfw" in trainer.output
    assert "Traceback" not in trainer.output and "http" not in trainer.output
    assert (query_run(runs.get_run).status, query_run(runs.get_run).steps) == ("failed", 0)


def test_invalid_gl_backend_is_rejected_before_run_is_stored(start_command, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "elg")
    trainer = start_command(*TRAIN_WITH_HUMAN)
    assert trainer.wait() == 1 and not Path("rlhf.db").exists()
    assert "MUJOCO_GL" in trainer.output and trainer.output.count("\n") == 1


def test_killed_child_is_restarted_and_terminated_child_fails_run(start_command):
    trainer = start_command(*TRAIN_WITH_HUMAN)
    answer_pairs(client := HttpClient(trainer.link), 1)
    list_children(trainer)[0].kill()
    wait_until(lambda: "The web server was killed" in trainer.output)
    assert retry_request(lambda: client.post("state"))["labels"] == 1

    children = list_children(trainer)
    children[0].terminate()
    assert trainer.wait() == 1 and "has stopped: it ended with code -15" in trainer.output
    assert all(map(has_exited, children))
    assert query_run(judgments.count_labels).labels == 1 and "rlhf resume run" in trainer.output
