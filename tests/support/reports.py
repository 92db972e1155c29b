"""Stored runs to report on."""

from pathlib import Path

from rlhf.config.resolution import resolve_settings
from rlhf.config.tasks import find_task
from rlhf.storage.repositories import checkpoints, metrics, runs
from rlhf.storage.repositories.checkpoints import Checkpoint


def add_finished_run(
    db, name, true_return, task_lines="", goal=None, columns=(), curve=None, **options
):
    """Store and return a finished run of a task file, with `true_return` already cached."""
    Path("task.toml").write_text(f'env = "Pendulum-v1"\nepisode_seconds = 0.5\n{task_lines}')
    task = find_task("task.toml")
    settings = resolve_settings(task, {"rater": "oracle", "steps": 1000} | options)
    with db.write() as tx:
        run = runs.create_run(tx, name, task.name, goal or task.goal, settings, {}, task.spec)
        runs.update_run(tx, run.id, status="finished", steps=1000, **dict(columns))
        checkpoints.add_checkpoint(tx, run.id, Checkpoint(1000, b"weights"), 1000)
        checkpoints.set_true_return(tx, checkpoints.list_checkpoints(tx, run.id)[-1], true_return)
        for step, value in curve or [(100, 0), (1000, true_return)]:
            metrics.add_metrics(tx, run.id, step, {"true_return": value})
        return runs.get_run(tx, run.id)
