"""Returns on the Atari tasks, and each run's time and memory from command to exit.

python -m benchmarks.atari [GROUP ...] [--parallel]
"""

import argparse
import os
import subprocess
import time
from multiprocessing import Pool, Queue
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import torch

from benchmarks.results import FRESH_SEEDS, SEEDS, Results, has_bfloat16
from benchmarks.scoring import measure_agent_returns, measure_random_returns
from rlhf.envs.atari.presets import ATARI_TASKS
from rlhf.envs.registry import get_preset
from rlhf.evaluation.summaries import list_summaries
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips
from rlhf.storage.schema import judgments, pairs
from tests.support.processes import rlhf_command

RESULTS = Results("games")
_VIDEO_SAMPLE_SIZE = 50  # clips of each run

OTHER_TASKS = [task.name for task in ATARI_TASKS if task.name != "pong"]

GROUPS: dict[str, list[dict[str, Any]]] = {
    "pong": [{"task": "pong", "seed": seed} for seed in FRESH_SEEDS],
    "games": [{"task": task, "seed": SEEDS[0]} for task in OTHER_TASKS],
    "baselines": [{"task": task, "seed": SEEDS[0], "reward": "true"} for task in OTHER_TASKS],
}


def measure_training(case: dict[str, Any], db: Path) -> dict[str, float]:
    flags = [f"--{name}={value}" for name, value in case.items() if name != "task"]
    command = rlhf_command("train", case["task"], "--rater=oracle", "--name=run", "--db", db)
    start_time = time.monotonic()
    with subprocess.Popen(command + flags, stdout=subprocess.DEVNULL) as trainer:
        _, status, usage = os.wait4(trainer.pid, 0)
    if status:
        raise RuntimeError(f"{case} failed")
    return {
        "seconds": round(time.monotonic() - start_time, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_memory_mb": round(usage.ru_maxrss * 1024 / 1e6),
        "database_mb": round(db.stat().st_size / 1e6),
    }


def compute_tie_rates(db: Path) -> dict[str, float]:
    """Return the tie rate by selection rule, over pairs selected after the first fit."""
    tie_rate = sa.func.avg(sa.cast(judgments.c.answer == "tie", sa.Integer))
    query = (
        sa.select(pairs.c.selection, tie_rate).join(judgments).where(pairs.c.predicted.is_not(None))
    )
    with Database(db) as database, database.read() as tx:
        rows = tx.execute(query.group_by(pairs.c.selection))
        return {f"ties_{rule}": round(share, 3) for rule, share in rows}


def estimate_video_megabytes(task: str, db: Path) -> int:
    """Estimate the size of all clips' videos from an evenly spaced sample."""
    renderer = get_preset(task).make_renderer()
    with Database(db) as database, database.read() as tx:
        ids = tx.scalars(sa.select(schema.clips.c.id)).all()
        sample = (clips.load_clip(tx, id_) for id_ in ids[:: len(ids) // _VIDEO_SAMPLE_SIZE])
        sizes = [len(renderer.render_video(clip.arrays["render_states"])) for clip in sample]
    return round(sum(sizes) / len(sizes) * len(ids) / 1e6)


def run_case(case: dict[str, Any]) -> None:
    task, db = case["task"], RESULTS.prepare_database_path(case)
    measurements: dict[str, Any] = {
        "cores": len(os.sched_getaffinity(0)),
        "bfloat16": has_bfloat16(),
    }
    measurements["gpu"] = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    measurements |= measure_training(case, db)
    (run,) = list_summaries(db)
    measurements |= {"steps": run.steps, "labels": run.labels, "scores": measure_agent_returns(db)}
    if task == "pong":
        measurements["sticky_scores"] = measure_agent_returns(db, sticky=0.25)
    if run.labels:
        measurements |= compute_tie_rates(db) | {"videos_mb": estimate_video_megabytes(task, db)}
        measurements["random_scores"] = measure_random_returns(task)
    RESULTS.add_row(case, measurements)


def _pin_to_core(cores: "Queue[int]") -> None:
    os.sched_setaffinity(0, {cores.get()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--parallel", action="store_true", help="one run on each core")
    arguments = parser.parse_args()
    cases = [
        case for group in arguments.groups for case in GROUPS[group] if not RESULTS.has_case(case)
    ]
    if not arguments.parallel:
        for case in cases:
            run_case(case)
        return
    cores: Queue[int] = Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    with Pool(min(len(cases), len(os.sched_getaffinity(0))), _pin_to_core, [cores]) as pool:
        pool.map(run_case, cases, chunksize=1)


if __name__ == "__main__":
    main()
