"""Other projects' benchmarks, from oracle labels and with default settings.

python -m benchmarks.suites [TASK ...] [--reward true]

DM Control needs shimmy and dm_control. Meta-World pins an older MuJoCo, and runs on ours if it is
installed with `pip install --no-deps metaworld scipy`.
"""

from itertools import product
from statistics import fmean
from typing import Annotated

import typer

import rlhf
from benchmarks.cpu_time import read_cpu_seconds
from benchmarks.results import REPORTING_SEEDS, Results
from rlhf.experiments.scores import EPISODES

LABEL_COUNTS = {
    "dm_control/cheetah-run-v0": 100,
    "dm_control/walker-walk-v0": 100,
    "Meta-World/window-open-v3": 100,
    "Pusher-v5": 400,
    "BipedalWalker-v3": 400,
    "LunarLander-v3": 400,
}


def measure_episodes(task, db):
    """Return the mean return, and the share of episodes in which `info` ever reports success."""
    env, policy, returns, successes = rlhf.make_env(task), rlhf.load_policy("run", db), [], {}
    for seed in range(EPISODES):
        observation, done, total = env.reset(seed=seed)[0], False, 0
        while not done:
            action, _ = policy.predict(observation)
            observation, reward, terminated, truncated, info = env.step(action)
            total, done = total + reward, terminated or truncated
            if "success" in info:
                successes[seed] = successes.get(seed) or bool(info["success"])
        returns.append(total)
    rates = {"success_rate": fmean(successes.values())} if successes else {}
    return {"return": round(fmean(returns), 1), **rates}


def measure_suites(
    tasks: Annotated[list[str] | None, typer.Argument()] = None,
    seed: list[int] = REPORTING_SEEDS,
    reward: str = "learned",
    threads: int = 0,
) -> None:
    results = Results("suites")
    for each_seed, task in product(seed, tasks or LABEL_COUNTS):
        case = {"task": task.rpartition("/")[2], "reward": reward, "seed": each_seed}
        if results.has_case(case):
            continue
        db, start_time = results.prepare_database_path(case), read_cpu_seconds()
        options = {"labels": LABEL_COUNTS[task], "reward": reward, "threads": threads}
        rlhf.train(task, name="run", rater="oracle", seed=each_seed, db=db, **options)
        seconds = round(read_cpu_seconds() - start_time)
        results.add_row(case, {"cpu_seconds": seconds} | measure_episodes(task, db))


if __name__ == "__main__":
    typer.run(measure_suites)
