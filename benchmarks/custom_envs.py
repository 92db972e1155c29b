"""Environments that have no preset, on default settings.

python -m benchmarks.custom_envs learning    from oracle labels, from the true reward, and at random
python -m benchmarks.custom_envs sac         plain stable-baselines3 SAC on a loaded reward
python -m benchmarks.custom_envs export      the time and memory of export and import
"""

import shutil
import subprocess
import time

import gymnasium as gym
import numpy as np
import typer

import rlhf
from benchmarks.cpu_time import read_cpu_seconds
from benchmarks.results import SEEDS, Results
from benchmarks.scoring import measure_agent_returns, measure_random_returns
from tests.support.processes import rlhf_command

TASKS = ["CartPole-v1", "MountainCarContinuous-v0", "LunarLander-v3"]
TASKS += ["examples.harbour:Harbour-v0", "examples.orchard:Orchard-v0"]

app = typer.Typer(help=__doc__)
results = Results("own")


@app.command("learning")
def measure_learning(only: str = "") -> None:
    for task in [only] if only else TASKS:
        seed = SEEDS[task == "CartPole-v1"]  # the first seed exposed a bug there, now fixed
        for reward in "learned", "true":
            if results.has_case(case := {"task": task, "reward": reward, "seed": seed}):
                continue
            path, start_time = results.prepare_database_path(case), read_cpu_seconds()
            rlhf.train(
                task,
                reward=reward,
                seed=seed,
                rater="oracle",
                labels=700,
                name="run",
                threads=1,
                db=path,
            )
            measurements = {"cpu_seconds": round(read_cpu_seconds() - start_time)}
            returns = {
                "return": measure_agent_returns(path),
                "random_return": measure_random_returns(task),
            }
            results.add_row(
                case, measurements | {k: round(np.mean(v), 1) for k, v in returns.items()}
            )


@app.command("sac")
def measure_sac_on_loaded_reward(
    seed: int = SEEDS[0], task: str = "Pendulum-v1", steps: int = 10_000
) -> None:
    import torch
    from stable_baselines3 import SAC
    from stable_baselines3.common.evaluation import evaluate_policy

    if results.has_case(case := {"part": "sac", "task": task, "seed": seed}):
        return
    torch.set_num_threads(1)
    rlhf.train(
        task,
        rater="oracle",
        name="run",
        seed=seed,
        threads=1,
        db=(path := results.prepare_database_path(case)),
    )
    agent = SAC("MlpPolicy", rlhf.load_reward("run", path).wrap(gym.make(task)), seed=seed)
    score = evaluate_policy(agent.learn(steps), gym.make(task), 20)[0]
    returns = {
        "sac": score,
        "ours": measure_agent_returns(path),
        "random": measure_random_returns(task),
    }
    results.add_row(case, {name: round(np.mean(values), 1) for name, values in returns.items()})


@app.command("export")
def measure_export_and_import() -> None:
    for labels in 700, 7000:
        if results.has_case(case := {"part": "exporting", "labels": labels}):
            continue
        path, copy_path = (
            results.prepare_database_path(case),
            results.prepare_database_path(case | {"to": "copy"}),
        )
        rlhf.train(
            "cheetah", rater="oracle", name="run", labels=labels, steps=20_000, rounds=4, db=path
        )
        shutil.rmtree(directory := path.with_suffix(""), ignore_errors=True)
        measurements = _measure_command(
            "export", "run", directory, "--db", path
        ) | _measure_command("import", directory, "--db", copy_path)
        steps = [np.random.default_rng(0).normal(size=(1000, width)) for width in (17, 6, 17)]
        before, after = (rlhf.load_reward("run", db)(*steps) for db in (path, copy_path))
        results.add_row(
            case, measurements | {"largest_reward_difference": float(abs(before - after).max())}
        )


def _measure_command(command: str, *arguments: object) -> dict[str, float]:
    # A small intermediate process keeps this process's memory out of the peak.
    start_time, command_line = time.monotonic(), rlhf_command(command, *arguments)
    script = "import resource as r, subprocess, sys; subprocess.check_output(sys.argv[1:]); "
    script += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    peak_kb = int(subprocess.check_output([command_line[0], "-c", script, *command_line]))
    return {
        f"{command}_seconds": round(time.monotonic() - start_time, 2),
        f"{command}_mb": round(peak_kb / 1000),
    }


if __name__ == "__main__":
    app()
