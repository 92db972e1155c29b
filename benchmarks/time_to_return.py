"""Wall-clock time to a fixed training return, beside other implementations of SAC.

python -m benchmarks.time_to_return compare [--sbx-python PYTHON] [TASK ...]

PYTHON is that of a virtual environment with this package and sbx-rl. The peers get the true reward
and RL Baselines3 Zoo's settings. Every run has its own process, on the cores that this one has, and
its time includes start-up.
"""

import os
import subprocess
import sys
import time
from itertools import product
from statistics import fmean
from typing import Annotated, Any

import typer

from benchmarks.results import REPORTING_SEEDS, Results

TARGET_RETURNS = {"cheetah": 3000, "walker": 2000}
_PEER_EPISODES = 5  # whose mean has to reach the target; ours takes 16
_REACHED_EXIT_CODE = 10

app, results = typer.Typer(help=__doc__), Results("time_to_return")


@app.command("compare")
def compare_implementations(
    tasks: Annotated[list[str] | None, typer.Argument()] = None,
    seed: list[int] = REPORTING_SEEDS,
    sbx_python: str = "",
    timeout: int = 900,
) -> None:
    """`seconds` is None for a run that ends, or times out, below the target."""
    pythons = dict.fromkeys(["labels", "true", "stable_baselines3"], sys.executable)
    pythons |= {"sbx": sbx_python} if sbx_python else {}
    for each_seed, task, who in product(seed, tasks or TARGET_RETURNS, pythons):
        case = {"who": who, "task": task, "seed": each_seed, "cores": len(os.sched_getaffinity(0))}
        if results.has_case(case):
            continue
        arguments = who, task, str(each_seed), str(results.prepare_database_path(case))
        start_time, is_reached = time.monotonic(), False
        try:
            process = subprocess.run(
                [pythons[who], "-m", __spec__.name, "train", *arguments], timeout=timeout
            )
            if not (is_reached := process.returncode == _REACHED_EXIT_CODE):
                process.check_returncode()
        except subprocess.TimeoutExpired:
            pass
        seconds = round(time.monotonic() - start_time)
        results.add_row(case, {"seconds": seconds if is_reached else None, "elapsed": seconds})


@app.command("train", hidden=True)
def train_until_target(who: str, task: str, seed: int, db: str) -> None:
    import rlhf

    def exit_at_target(value: float) -> None:
        if value >= TARGET_RETURNS[task]:
            os._exit(_REACHED_EXIT_CODE)

    if who in ("labels", "true"):
        options: Any = {"rater": "oracle"} if who == "labels" else {"reward": "true"}
        rlhf.train(
            task,
            seed=seed,
            db=db,
            callback=lambda metrics: exit_at_target(metrics.get("true_return", 0)),
            **options,
        )
        return

    from gymnasium.wrappers import TimeLimit

    env = rlhf.make_env(task)
    step_count = env.task.count_steps(env.task.default_settings["restart_seconds"])
    scale = env.task.episode_steps / step_count
    model = __import__(who).SAC(
        "MlpPolicy",
        TimeLimit(env, step_count),
        learning_starts=10_000,
        stats_window_size=_PEER_EPISODES,
        seed=seed,
    )

    def check_return(*_: object) -> bool:
        if len(episodes := model.ep_info_buffer) == _PEER_EPISODES:
            exit_at_target(scale * fmean(episode["r"] for episode in episodes))
        return True

    model.learn(10**6, check_return)


if __name__ == "__main__":
    app()
