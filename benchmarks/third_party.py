"""Other projects' environments, by their usual ids and unchanged.

python -m benchmarks.third_party learning     from oracle labels, the true reward, and at random
python -m benchmarks.third_party frames       a served video against a direct `render()`
python -m benchmarks.third_party first-pair   the wait for a playable pair, on a quiet machine
python -m benchmarks.third_party table

Each takes ids, to run only those. A missing package's install command is printed.
"""

import os
import time
from statistics import fmean
from typing import Annotated

import gymnasium as gym
import numpy as np
import typer

import rlhf
from benchmarks.cpu_time import read_cpu_seconds
from benchmarks.results import Results
from benchmarks.scoring import measure_agent_returns, measure_random_returns
from rlhf.envs.custom.rendering import fit_to_video
from rlhf.envs.gl_context import choose_gl_variables
from rlhf.envs.suites import expand_env_id, import_suite
from rlhf.envs.video import encode_video
from tests.support.http_client import HttpClient
from tests.support.polling import wait_until
from tests.support.processes import Command
from tests.support.rollouts import open_rollouts
from tests.support.video import decode_video

# Steps, which are fewer than the default. Every other setting is the default.
STEP_BUDGETS = {
    "CartPole-v1": 80_000,
    "Acrobot-v1": 80_000,
    "Pendulum-v1": 25_000,
    "FrozenLake-v1": 80_000,
    "InvertedPendulum-v5": 25_000,
    "dm_control/cartpole-balance-v0": 25_000,
    "PointMaze_OpenDense-v3": 25_000,
    "Meta-World/reach-v3": 25_000,
    "MiniGrid-Empty-5x5-v0": 40_000,
    "MiniGrid-Empty-Random-6x6-v0": 40_000,
    "lane-keeping-v0": 16_000,
    "LunarLander-v3": 200_000,
}
_COMPARED_STEPS = 12

app, results = typer.Typer(help=__doc__, pretty_exceptions_enable=False), Results("third_party")
Tasks = Annotated[list[str] | None, typer.Argument()]


def _make_case(part: str, task: str, **values: object) -> dict[str, object]:
    return {"part": part, "task": task.replace("/", " "), **values}


@app.command("learning")
def measure_learning(tasks: Tasks = None, seed: int = 21, default_steps: bool = False) -> None:
    for task in tasks or STEP_BUDGETS:
        budget = {} if default_steps else {"steps": STEP_BUDGETS[task]}
        for reward in "learned", "true":
            if results.has_case(
                case := _make_case("learning", task, reward=reward, seed=seed, **budget)
            ):
                continue
            db, start_time = results.prepare_database_path(case), read_cpu_seconds()
            options = {"rater": "oracle", "reward": reward, "seed": seed, "threads": 1, **budget}
            run = rlhf.train(task, name="run", db=db, **options)
            row = {"labels": run.labels, "cpu_seconds": round(read_cpu_seconds() - start_time)}
            row["return"] = round(fmean(measure_agent_returns(db)), 2)
            if reward == "true":
                row["random_return"] = round(fmean(measure_random_returns(task)), 2)
            results.add_row(case, row)


@app.command("frames")
def compare_frames(tasks: Tasks = None) -> None:
    """Both sides pass through the same encoder, so any difference is not from compression."""
    for name in tasks or STEP_BUDGETS:
        if results.has_case(case := _make_case("frames", name)):
            continue
        with open_rollouts(name, _COMPARED_STEPS, rater="human", envs=2) as (
            task,
            settings,
            collect,
        ):
            steps = collect()[:, 1]
            end = int(np.append(steps.done, True).argmax()) + 1
            served = task.make_renderer().render_video(steps.render_states[:end][end // 3 :])
            mode = task.describe_execution(settings)["frames"]
        seed = int(np.random.default_rng(0).integers(2**31, size=2)[1])  # of that copy
        actions, row = (
            task.spaces.decode_actions(steps.actions[:end]),
            {"replayed": "replay" in mode},
        )
        # Gymnasium aims a free MuJoCo camera when it first renders, whichever state that shows.
        for key, first_seed in ("largest_difference", None), ("with_equal_first_frame", 0):
            frames = _render_directly(name, seed, actions, first_seed)[end // 3 :]
            direct = encode_video(map(fit_to_video, frames), task.decision_seconds)
            row[key] = int(abs(decode_video(served)[0].astype(int) - decode_video(direct)[0]).max())
            if not row[key]:
                break
        results.add_row(
            case, row | {"frames": len(frames), "pixel_std": round(float(frames[-1].std()), 1)}
        )


def _render_directly(
    name: str, seed: int, actions: np.ndarray, first_seed: int | None
) -> list[np.ndarray]:
    env_id, arguments = expand_env_id(name, {})
    os.environ.update(choose_gl_variables() | os.environ)
    import_suite(env_id)
    if name != "lane-keeping-v0":  # whose constructor takes no mode
        arguments["render_mode"] = "rgb_array"
    with gym.make(env_id, disable_env_checker=True, **arguments) as env:
        env.unwrapped.render_mode = "rgb_array"
        for each in [seed] if first_seed is None else [first_seed, seed]:
            env.reset(seed=each)
            env.render()
        return [np.array(env.step(action) and env.render()) for action in actions]


@app.command("first-pair")
def measure_first_pair(tasks: Tasks = None) -> None:
    for task in tasks or STEP_BUDGETS:
        if results.has_case(case := _make_case("first pair", task)):
            continue
        db, start_time = results.prepare_database_path(case), time.monotonic()
        arguments = "train", task, "--db", db, "--no-browser", "--port=0"
        command = Command(arguments, db.with_suffix(".log"))
        try:
            client = HttpClient(command.link)
            pair = wait_until(lambda client=client: client.post("state")["pairs"], 600)[0]
            for side in "left", "right":
                client.get(pair[side])
            results.add_row(case, {"seconds": round(time.monotonic() - start_time, 1)})
        finally:
            command.process.kill()
            command.wait()


@app.command("table")
def print_table() -> None:
    """A score is 0 for random play, and 1 for the true reward with the same seed and steps."""
    rows = results.read_rows()

    def find_row(case: dict[str, object]) -> dict:
        return next((row for row in rows if row["case"] == case), {})

    print("| Environment | Seed | Steps | Labels | Random | From labels | True reward ", end="")
    print("| Score | First pair | Frame difference |")
    print("|---" * 10 + "|")
    for learned in rows:
        case = learned["case"]
        if case.get("reward") != "learned" or not (true := find_row(case | {"reward": "true"})):
            continue
        task, random = case["task"].replace(" ", "/"), true["random_return"]
        score = (learned["return"] - random) / (true["return"] - random)
        seconds = find_row(_make_case("first pair", task)).get("seconds")
        difference = find_row(_make_case("frames", task)).get("largest_difference", "")
        cells = [f"`{task}`", case["seed"], case.get("steps", "default"), learned["labels"], random]
        cells += [
            learned["return"],
            true["return"],
            f"{score:.2f}",
            f"{seconds} s" if seconds else "",
            difference,
        ]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    app()
