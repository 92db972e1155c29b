"""Storing what the dashboard shows about a trainer: its progress, warnings and traceback."""

import logging
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rlhf.config.tasks import restore_task
from rlhf.core.errors import UserError
from rlhf.core.presentation import Presentation
from rlhf.storage.repositories import checkpoints, judgments, log_entries, runs
from rlhf.storage.repositories.log_entries import Kind, LogEntry
from rlhf.storage.services.run_lock import RunLock

_FLUSH_SECONDS = 2


class _RunLog(logging.Filter):
    """A filter, since a handler would stop warnings from reaching `logging.lastResort`.

    Entries are queued, since a warning may be logged inside a transaction.
    """

    def __init__(self, lock: RunLock) -> None:
        super().__init__()
        self._lock, self._thread_id = lock, threading.get_ident()
        self._pending: list[LogEntry] = []
        self._last_progress: tuple[str, int] | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if record.thread == self._thread_id:
            self.add_entry("warning", vars(record).get("anonymous_message") or record.getMessage())
        return True

    def add_entry(self, kind: Kind, text: str) -> None:
        self._pending.append(LogEntry(time.time(), kind, text))

    def flush_entries(self) -> None:
        """On a database error, which the trainer reports, the entries stay queued."""
        with suppress(UserError):
            self._add_progress()
            if entries := self._pending.copy():
                with self._lock.write() as tx:
                    for created_at, kind, text in entries:
                        log_entries.add_entry(tx, self._lock.run_id, kind, text, created_at)
                del self._pending[: len(entries)]

    def _add_progress(self) -> None:
        """Add an entry for each tenth of the steps, and each change of state."""
        with self._lock.db.read() as tx:
            run = runs.get_run(tx, self._lock.run_id)
            label_count = judgments.count_labels(tx, run.id).labels
        progress = run.state, checkpoints.compute_decile(run.steps, run.schedule.steps)
        if progress != self._last_progress and run.state in ("running", "paused", "finished"):
            self._last_progress = progress
            counts = f"step {run.steps:,} of {run.schedule.steps:,}, with {label_count:,} labels"
            self.add_entry("info", f"{run.state.capitalize()} at {counts}.")


@contextmanager
def record_run_log(lock: RunLock) -> Iterator[None]:
    """Store the run's presentation, then this thread's `rlhf` warnings and how the block ends.

    A warning that names a rater must give a substitute, as `extra={"anonymous_message": ...}`.
    """
    _store_presentation(lock)
    log, stop_event = _RunLog(lock), threading.Event()

    def flush_periodically() -> None:
        while not stop_event.wait(_FLUSH_SECONDS):
            log.flush_entries()

    (thread := threading.Thread(target=flush_periodically, daemon=True)).start()
    logging.getLogger("rlhf").addFilter(log)
    try:
        yield
    except KeyboardInterrupt:
        log.add_entry("info", "Stopped on request.")
        raise
    except Exception:
        log.add_entry("traceback", traceback.format_exc())
        raise
    finally:
        logging.getLogger("rlhf").removeFilter(log)
        stop_event.set()
        thread.join()
        log.flush_entries()


def _store_presentation(lock: RunLock) -> None:
    with lock.db.read() as tx:
        run = runs.get_run(tx, lock.run_id)
    task = restore_task(run.task, run.task_spec)
    presentation = Presentation(advice=task.advice, playback_rate=task.playback_rate)
    with lock.write() as tx:
        values = presentation if run.goal == task.goal else Presentation(has_own_goal=True)
        runs.update_run(tx, run.id, presentation=values.model_dump())
