"""Counting backflips from MuJoCo's own contacts, independently of the scripted reward.

python -m benchmarks.backflips [--seed N]   teaches it with the rater `mistaken`
"""

import copy
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import typer

import rlhf
from benchmarks.results import REPORTING_SEEDS, Results
from tests.support.flips import summarize_flips


def count_flips(run: str, db: Path, episodes: int = 10) -> dict[str, float]:
    """Return means over new 8 s episodes, sampled at every physics step."""
    env, policy = rlhf.make_env("hopper-backflip"), rlhf.load_policy(run, db)
    rows = [summarize_flips(*_trace_contacts(env, policy, seed)) for seed in range(episodes)]
    return {name: round(float(np.mean([row[name] for row in rows])), 3) for name in rows[0]}


def _trace_contacts(env: Any, policy: Any, seed: int) -> Any:
    model, data = env.unwrapped.model, env.unwrapped.data
    floor, foot = model.geom("floor").id, model.geom("foot_geom").id
    observation, _ = env.reset(seed=seed)
    data_copy, rows, truncated = copy.copy(data), [], False
    while not truncated:
        action = policy.predict(observation)[0]
        mujoco.mj_copyData(data_copy, model, data)
        data_copy.ctrl[:] = action
        for _ in range(env.substeps):
            mujoco.mj_step(model, data_copy)
            floor_contacts = {
                max(pair) for pair in data_copy.contact.geom.tolist() if floor in pair
            }
            rows.append((data_copy.qpos[2], foot in floor_contacts, bool(floor_contacts - {foot})))
        observation, _, _, truncated, _ = env.step(action)
    return map(np.array, zip(*rows, strict=True))


def measure_backflips(seed: list[int] = (*REPORTING_SEEDS, 34, 35), threads: int = 0) -> None:
    results = Results("backflips")
    for case in ({"seed": each} for each in seed):
        if not results.has_case(case):
            db = results.prepare_database_path(case)
            rlhf.train(
                "hopper-backflip", name="run", rater="mistaken", threads=threads, db=db, **case
            )
            results.add_row(case, count_flips("run", db))


if __name__ == "__main__":
    typer.run(measure_backflips)
