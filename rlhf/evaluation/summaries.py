"""Runs in brief, and their metrics."""

import logging
from dataclasses import dataclass

import sqlalchemy as sa

from rlhf.storage.database import Database
from rlhf.storage.errors import DatabaseNotFoundError
from rlhf.storage.location import Location
from rlhf.storage.repositories import judgments, metrics, runs


@dataclass(frozen=True)
class RunSummary:
    """What `rlhf runs` lists and `rlhf.train` returns."""

    name: str
    task: str
    status: str
    steps: int
    labels: int


def summarize_run(tx: sa.Connection, run: runs.Run) -> RunSummary:
    label_count = judgments.count_labels(tx, run.id).labels
    return RunSummary(run.name, run.task, run.state, run.steps, label_count)


def list_summaries(db: Location = None) -> list[RunSummary]:
    try:
        with Database(db) as database, database.read() as tx:
            return [summarize_run(tx, run) for run in runs.list_runs(tx)]
    except DatabaseNotFoundError as error:
        if db is not None:
            logging.getLogger("rlhf").warning(error)  # a mistyped path would look like lost runs
        return []


def load_metrics(run: str, db: Location = None) -> list[dict[str, float]]:
    """Return a run's rows of metrics in order of `step`, as its callback got them."""
    with Database(db) as database, database.read() as tx:
        return metrics.list_metrics(tx, runs.get_run_by_name(tx, run).id)
