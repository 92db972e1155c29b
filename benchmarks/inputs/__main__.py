"""python -m benchmarks.inputs PART. Finished cases are skipped, and `table` prints the medians."""

import json
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median
from typing import Any

import typer

from benchmarks.cpu_time import read_cpu_seconds
from benchmarks.inputs import datasets, prior, standalone, walker
from benchmarks.results import Results

SEEDS = [21, 22, 23]  # tuning takes 1, and seeds from 100 up

app, results = typer.Typer(pretty_exceptions_enable=False), Results("inputs")


def run_cases(function: Callable[..., dict[str, Any]], seeds: list[int], **options: Any) -> None:
    for seed in seeds:
        if results.has_case(case := {"part": function.__name__, **options, "seed": seed}):
            continue
        start_time, start_cpu_seconds = time.monotonic(), read_cpu_seconds()
        measurements = function(results.prepare_database_path(case), seed=seed, **options)
        times = {
            "seconds": time.monotonic() - start_time,
            "cpu_seconds": read_cpu_seconds() - start_cpu_seconds,
        }
        results.add_row(case, {k: float(f"{v:.6g}") for k, v in (times | measurements).items()})


@app.command("style")
def run_style(
    start: list[str] = ["copied", "distilled", "scratch"],  # noqa: B006
    seed: list[int] = SEEDS,
    steps: int = 300_000,
    stock_steps: int = 3_000_000,
) -> None:
    """SAC, which a distilled start uses, gets a third of PPO's `steps`."""
    run_cases(walker.teach_style, [0], start="stock", steps=0, stock_steps=stock_steps)
    for name in start:
        step_count = steps // 3 if name == "distilled" else steps
        run_cases(walker.teach_style, seed, start=name, steps=step_count, stock_steps=stock_steps)


@app.command("prior")
def run_prior(
    reward: list[str] = ["prior", "full", "corrected", "scratch"],  # noqa: B006
    seed: list[int] = SEEDS,
) -> None:
    for name in reward:
        run_cases(prior.train_and_score, seed, reward=name)


@app.command("demonstrations")
def run_demonstrations(seed: list[int] = SEEDS, labels: int = 50, steps: int = 50_000) -> None:
    """The run without demonstrations gets twice the labels and steps."""
    for start, factor in ("demonstrations", 1), ("scratch", 2):
        budgets = {"labels": factor * labels, "steps": factor * steps}
        run_cases(datasets.teach_mountain_car, seed, start=start, **budgets)


@app.command("label")
def run_label(seed: list[int] = SEEDS) -> None:
    run_cases(datasets.measure_ranking, seed)
    run_cases(datasets.measure_first_pair, seed)


@app.command("standalone")
def run_standalone(seed: list[int] = SEEDS) -> None:
    run_cases(standalone.compare_policies, seed)


@app.command("table")
def print_table() -> None:
    groups = defaultdict(list)
    for row in results.read_rows():
        case = row.pop("case")
        if case.pop("seed") in (0, *SEEDS):
            groups[json.dumps(case)].append(row)
    for case, rows in groups.items():
        medians = ", ".join(f"{key} {median(row[key] for row in rows):.4g}" for key in rows[0])
        print(f"{case}, {len(rows)} seeds: {medians}")


app()
