"""The process that makes the dashboard's artifacts. It stays small until one is requested."""

import logging
import os
import pkgutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.runtime.process import ManagedProcess
from rlhf.storage.database import Database, retry_on_unavailable
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.repositories import artifacts, checkpoints, jobs, runs

_IDLE_SECONDS = 0.5
# The registry of artifact kinds. They import torch, and so are loaded on demand.
_MAKERS = {
    "episode": "rlhf.evaluation.artifacts:make_episode",
    "review": "rlhf.evaluation.artifacts:make_review",
}
_CLIP_RENDERER = "rlhf.runtime.render_worker:try_next_clip"


def start_artifact_worker(db: Database) -> ManagedProcess:
    return ManagedProcess("artifact worker", f"{__name__}:run_artifact_worker", db.location)


def supervise_artifact_worker(db: Database) -> None:
    """Keep one running. What one was making when it died fails, so that it cannot kill the next."""
    while True:
        with start_artifact_worker(db) as worker:
            try:
                while True:
                    worker.raise_if_exited()
                    time.sleep(1)
            except UserError as error:
                logging.getLogger("rlhf").warning(f"{error} Starting another.")
                with suppress(DatabaseUnavailableError), db.write() as tx:
                    artifacts.fail_abandoned_artifact(tx, str(error))
        time.sleep(1)


def run_artifact_worker(db_location: str, ready: Callable[[], None]) -> None:
    db = retry_on_unavailable(partial(Database, db_location))
    os.nice(10)  # it yields to training
    ready()
    while True:
        if not retry_on_unavailable(lambda: make_next_artifact(db) or _render_next_clip(db)):
            time.sleep(_IDLE_SECONDS)


def make_next_artifact(db: Database) -> bool:
    """Return whether one was pending."""
    with db.read() as tx:
        if not artifacts.find_next_pending(tx):
            return False
    with db.write() as tx:
        if not (artifact := artifacts.claim_artifact(tx)):
            return False
    try:
        with db.read() as tx:
            run = runs.get_run(tx, artifact.run_id)
            checkpoint = checkpoints.find_checkpoint(tx, artifact.checkpoint_id)
        if checkpoint is None:  # the run has moved on, and its page will request a newer one
            _commit_change(db, lambda tx: artifacts.delete_artifact(tx, artifact))
            return True
        results, video = pkgutil.resolve_name(_MAKERS[artifact.kind])(db, run, checkpoint)
    except Exception as error:  # shown on the page, and no reason to refuse other runs theirs
        cause = str(error) or repr(error)
        _commit_change(db, lambda tx: artifacts.fail_artifact(tx, artifact, cause))
    else:
        _commit_change(db, lambda tx: artifacts.complete_artifact(tx, artifact, results, video))
    return True


def _render_next_clip(db: Database) -> bool:
    """Render a clip that the dashboard queued for a run that has no render worker."""
    with db.read() as tx:
        queued = (runs.get_run(tx, run_id) for run_id in jobs.list_run_ids_with_jobs(tx))
        run = next((run for run in queued if not run.settings.needs_person), None)
    return bool(run and pkgutil.resolve_name(_CLIP_RENDERER)(db, run.id))


def _commit_change(db: Database, change: Callable[[sa.Connection], None]) -> None:
    """Retry without limit, since no other process takes an artifact from a live worker."""

    def attempt_commit() -> None:
        with db.write() as tx:
            change(tx)

    retry_on_unavailable(attempt_commit)
