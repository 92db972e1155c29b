"""Sweeps on this machine's cores."""

import csv
import signal
from pathlib import Path
from statistics import median

import pytest

import rlhf
from rlhf.core.settings import Settings
from tests.support.polling import wait_until
from tests.support.processes import has_exited
from tests.support.sweeps import list_stored_runs, write_sweep_file


def test_sweep_continues_after_failure_and_skips_finished_runs(run_cli, run_json, monkeypatch):
    monkeypatch.setattr(Settings, "core_count", 1)  # one trainer process, to import torch once
    code, _, errors = run_cli("sweep", write_sweep_file(task=["reecher", "reacher"], seed=[1, 2]))
    assert code == 1 and "2 of 4 runs failed" in errors and "Did you mean 'reacher'" in errors
    first_runs = list_stored_runs()
    assert sorted((run.settings.seed, run.status) for run in first_runs) == [
        (1, "finished"),
        (2, "finished"),
    ]

    results = run_json(
        "sweep", write_sweep_file(seed=[1, 2, 3], labels=[12, 6], reward=["learned", "true"])
    )
    assert sorted(run["labels"] for run in results) == [0] * 3 + [6] * 3 + [12] * 3
    assert list_stored_runs()[:2] == first_runs and len(list_stored_runs()) == 9

    baseline, _, row = run_json("report")
    returns = [rlhf.evaluate(run["name"])["true_return"] for run in results if run["labels"] == 12]
    assert (baseline["labels"], baseline["seeds"], row["labels"]) == (0, 3, 12)
    assert (
        row["variant"].startswith("oracle, algo=ppo, rounds=4") and -20 < row["random_return"] < -5
    )
    assert row["baseline_return"] == baseline["return"]
    assert [row["return_low"], row["return"], row["return_high"]] == pytest.approx(sorted(returns))
    assert row["return"] == pytest.approx(median(returns))
    with Path("report/runs.csv").open(encoding="utf-8-sig") as file:
        assert {line["name"] for line in csv.DictReader(file)} == {run["name"] for run in results}
    assert all(Path("report", n).stat().st_size > 10_000 for n in ("curves.png", "returns.png"))
    assert [summary["labels"] for summary in run_json("report", "*labels=6*")] == [6]


def test_interrupted_sweep_saves_and_leaves_no_process(start_command):
    sweep = start_command("sweep", write_sweep_file(seed=[1, 2, 3], steps=60_000))
    wait_until(lambda: any(run.steps for run in list_stored_runs()))
    children = sweep.process.children(recursive=True)
    sweep.process.send_signal(signal.SIGINT)
    assert (
        sweep.wait() == 130 and "Traceback" not in sweep.output and all(map(has_exited, children))
    )
    assert "stopped" in {run.status for run in list_stored_runs()}
