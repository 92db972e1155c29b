"""Our PPO beside imitation 1.0.1 in time and return, and its share of the simulator's speed.

python -m benchmarks.baselines imitation PYTHON [TASK ...]
python -m benchmarks.baselines simulator

PYTHON is that of a virtual environment with torch, imitation==1.0.1, mujoco and zstandard.
"""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from mujoco.batch import Batch

import rlhf
from benchmarks.results import BENCHMARK_DIRECTORY, FRESH_SEEDS, LATEST_SEEDS, Results
from rlhf.config.resolution import resolve_settings
from rlhf.config.tasks import find_task
from rlhf.core.settings import Settings
from rlhf.envs.mujoco.env import MujocoEnv
from rlhf.envs.mujoco.vector_env import make_vector_env
from rlhf.evaluation.summaries import list_summaries
from tests.support.processes import rlhf_command

RESULTS = Results("peer")
STEPS = 500_000
_PPO = {"algo": "ppo"}
# The fastest known PPO settings for imitation, far better than its defaults.
_IMITATION_SETTINGS = {
    "envs": 16,
    "rollout_steps": 128,
    "minibatch": 512,
    "epochs": 10,
    "learning_rate": 1e-3,
    "gamma": 0.98,
    "gae_lambda": 0.95,
    "log_std": -1.0,
}

# With their seeds. Our own runs of hopper and walker are those of `simulator`.
_CASES = [
    ("rlhf", "cheetah", 700, LATEST_SEEDS),
    ("imitation", "cheetah", 700, LATEST_SEEDS),
    ("imitation, our agent settings", "cheetah", 700, LATEST_SEEDS[:1]),
    ("rlhf", "cheetah", 175, LATEST_SEEDS[:1]),
    ("imitation", "cheetah", 175, LATEST_SEEDS[:1]),
    ("imitation", "hopper", 700, FRESH_SEEDS[:1]),
    ("imitation", "walker", 700, FRESH_SEEDS[:1]),
]

app = typer.Typer(help=__doc__)


@app.command("imitation")
def compare_with_imitation(
    python: Path, tasks: Annotated[list[str] | None, typer.Argument()] = None
) -> None:
    for implementation, task, labels, seeds in _CASES:
        for seed in seeds:
            case = {"who": implementation, "task": task, "labels": labels, "seed": seed}
            if task in (tasks or [task]) and not RESULTS.has_case(case):
                RESULTS.add_row(
                    case,
                    _run_rlhf(case, STEPS)
                    if implementation == "rlhf"
                    else _run_imitation(case, python),
                )


@app.command("simulator")
def compare_with_simulator() -> None:
    for task in "hopper", "walker", "ant":
        if not RESULTS.has_case(case := {"who": "simulator", "task": task}):
            run = {"who": "default", "task": task, "labels": 700, "seed": FRESH_SEEDS[0]}
            measurements = _run_rlhf(run, resolve_settings(find_task(task), _PPO).steps)
            throughput = measurements["steps"] / measurements["seconds"]
            raw_throughput = _measure_simulator_throughput(
                task, rlhf.load_policy("run", measurements.pop("db"))
            )
            RESULTS.add_row(
                case,
                measurements
                | {"bare": round(raw_throughput), "share": round(throughput / raw_throughput, 3)},
            )


def _run_rlhf(case: dict[str, Any], steps: int) -> dict[str, Any]:
    db, start_time = RESULTS.prepare_database_path(case), time.monotonic()
    options = "--labels", case["labels"], "--steps", steps, "--seed", case["seed"], "--db", db
    command = rlhf_command(
        "train", case["task"], "--algo=ppo", "--rater=oracle", "--name=run", *options
    )
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    measurements: dict[str, Any] = {
        "seconds": round(time.monotonic() - start_time, 1),
        "steps": list_summaries(db)[0].steps,
    }
    measurements["return"] = round(rlhf.evaluate("run", db)["true_return"], 1)
    return measurements | ({"db": db} if case["who"] == "default" else {})


def _run_imitation(case: dict[str, Any], python: Path) -> dict[str, Any]:
    env = cast(MujocoEnv, rlhf.make_env(case["task"]))
    settings = resolve_settings(env.task, _PPO if "our" in case["who"] else _IMITATION_SETTINGS)
    initial_states, data = [], env.simulator.data
    for seed in range(1000):
        env.reset(seed=seed)
        initial_states.append((data.qpos.tolist(), data.qvel.tolist()))
    ppo_options = settings.model_dump(include={"envs", "log_std", "gamma", "gae_lambda"})
    ppo_options |= {
        "n_steps": settings.rollout_steps,
        "batch_size": settings.minibatch,
        "n_epochs": settings.epochs,
        # The mean of our linear schedule, which imitation would restart in each iteration.
        "learning_rate": settings.learning_rate / 2,
    }
    config = case | {
        "steps": STEPS,
        "agent": ppo_options,
        "initial_states": initial_states,
        "substeps": env.substeps,
        "model": env.simulator.fullpath,
        "log_directory": str(RESULTS.create_case_directory(case)),
        "observation_function": env.task.observation.__name__,
        "reward_function": env.task.script.__name__,
        "action_repeat": env.task.action_repeat,
        "decision_seconds": env.task.decision_seconds,
        "training_episode_steps": env.task.count_steps(settings.restart_seconds),
        "evaluation_episode_steps": env.task.episode_steps,
        "clip_steps": env.task.count_steps(settings.clip_seconds),
    }
    start_time = time.time()
    output = subprocess.check_output(
        [python.absolute(), "-m", "benchmarks.imitation_run"],
        input=json.dumps(config).encode(),
        cwd=BENCHMARK_DIRECTORY.parent,
        env=os.environ | {"TQDM_DISABLE": "1"},
    )
    measurements = json.loads(output.splitlines()[-1])
    return {"seconds": round(measurements.pop("end_time") - start_time, 1), **measurements}


def _measure_simulator_throughput(task: str, policy: Any) -> float:
    """Return steps per second in MuJoCo's own thread pool, on every core, with nothing else timed.

    The trained agent acts, since contacts set the cost.
    """
    env, env_count, snapshots = cast(MujocoEnv, rlhf.make_env(task)), 32, []
    vector_env = make_vector_env(env.task, Settings(envs=env_count, threads=1, restart_seconds=4))
    observations, _ = vector_env.reset(seed=0)
    for _ in range(400):
        actions = policy.predict(observations, deterministic=False)[0]
        snapshots.append((vector_env._state.qpos.copy(), vector_env._state.qvel.copy(), actions))
        observations, *_ = vector_env.step(actions)
    # Afterwards, so that no other pool's idle threads spin on its cores.
    batch = Batch(env.simulator.model, env_count, Settings().core_count)
    qpos, qvel, ctrl, start_time = batch.qpos, batch.qvel, batch.ctrl, time.perf_counter()
    for qpos[:], qvel[:], ctrl[:] in snapshots:
        batch.step(nstep=env.substeps)
    return env_count * len(snapshots) / (time.perf_counter() - start_time)


if __name__ == "__main__":
    app()
