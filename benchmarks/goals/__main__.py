"""Teaching the goal suite with default settings.

python -m benchmarks.goals baselines    each algorithm on the true reward
python -m benchmarks.goals teach        from the realistic rater; --set NAME=VALUE is an ablation
python -m benchmarks.goals teach robots --labels 175 --set rater=oracle
python -m benchmarks.goals table        scores: 0 for random play, 1 for the better baseline
python -m benchmarks.goals video DB OUT an episode of a run in benchmarks/runs/
"""

import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import fmean, median
from typing import Annotated

import typer

import rlhf
from benchmarks.goals.suite import GOALS, split_goals
from benchmarks.results import REPORTING_SEEDS, Results
from benchmarks.scoring import measure_agent_returns, measure_random_returns
from rlhf.envs.registry import TASKS
from rlhf.evaluation.videos import save_video

ROBOTS = "hopper walker cheetah swimmer ant reacher pendulum double-pendulum".split()  # noqa: SIM905
GROUPS = split_goals() | {"robots": ROBOTS}

Goals = Annotated[
    list[str] | None,
    typer.Argument(help="Goals or presets, or a group: reporting, tuning or robots."),
]

app = typer.Typer(help=__doc__)
results = Results("goals")
TASKS.update(GOALS)


@app.command("baselines")
def measure_baselines(
    goals: Goals = None,
    algo: list[str] = ("sac", "ppo"),
    seed: list[int] = REPORTING_SEEDS,
    threads: int = 0,
) -> None:
    for each_seed, name, goal in product(seed, algo, _expand_groups(goals)):
        _measure_run({"task": goal, "reward": "true", "algo": name, "seed": each_seed}, threads)


@app.command("teach")
def measure_teaching(
    goals: Goals = None,
    labels: int = 150,
    seed: list[int] = REPORTING_SEEDS,
    threads: int = 0,
    overrides: Annotated[list[str], typer.Option("--set")] = (),
) -> None:
    options = {"rater": "realistic", "labels": labels} | dict(x.split("=") for x in overrides)
    for each_seed, goal in product(seed, _expand_groups(goals)):
        _measure_run({"task": goal, **options, "seed": each_seed}, threads)


@app.command("table")
def print_table(group: str = "reporting") -> None:
    rows = [row for row in results.read_rows() if row["case"]["task"] in GROUPS[group]]
    baselines, scores = (
        defaultdict(lambda: defaultdict(list)),
        defaultdict(lambda: defaultdict(list)),
    )
    for row in rows:
        if (case := row["case"]).get("reward") == "true":
            baselines[case["task"]][case["algo"]].append(row["return"])
    for row in rows:
        options = {k: v for k, v in row["case"].items() if k not in ("task", "seed")}
        if "labels" in options and (task := row["case"]["task"]) in baselines:
            best, floor = max(map(median, baselines[task].values())), row["random_return"]
            scores[str(options)][task].append((row["return"] - floor) / (best - floor))
    for options, by_goal in scores.items():
        every_score = [score for values in by_goal.values() for score in values]
        print(f"\n{options}: mean of medians {fmean(map(median, by_goal.values())):.2f},", end=" ")
        print(f"{sum(score >= 0.7 for score in every_score)} of {len(every_score)} at 0.7 or more")
        for goal, values in by_goal.items():
            print(f"| `{goal}` | {median(values):.2f} | {min(values):.2f} | {len(values)} seeds |")


@app.command("video")
def render_episode(db: Path, output: Path) -> None:
    save_video("run", output, db=db)


def _expand_groups(names: list[str] | None) -> list[str]:
    return [goal for name in names or ["reporting"] for goal in GROUPS.get(name, [name])]


def _measure_run(case: dict[str, object], threads: int) -> None:
    if results.has_case(case):
        return
    path, start_times = results.prepare_database_path(case), (time.monotonic(), time.process_time())
    rlhf.train(**case, name="run", threads=threads, db=path)
    results.add_row(
        case,
        {
            "seconds": round(time.monotonic() - start_times[0]),
            "cpu_seconds": round(time.process_time() - start_times[1]),
            "threads": threads,
            "return": round(fmean(measure_agent_returns(path)), 2),
            "random_return": round(fmean(measure_random_returns(case["task"])), 2),
        },
    )


app()
