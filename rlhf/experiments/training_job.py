"""The function that a sweep's trainer process calls for each run."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlhf.api import train
from rlhf.experiments.scores import get_true_return
from rlhf.storage.database import Database, retry_on_unavailable
from rlhf.storage.repositories import runs
from rlhf.storage.services.run_lock import RunInUseError, RunLockLostError

_OUTAGE_TIMEOUT_SECONDS = 60


def train_and_score(
    db_location: str,
    ready: Callable[[], None],
    name: str,
    options: dict[str, Any],
    working_directory: str,
) -> None:
    """Start or resume the run `name`. Call `ready` once it is finished and scored."""
    if Path(working_directory).is_dir():  # task files and modules are relative to it
        os.chdir(working_directory)

    def attempt_run() -> bool:
        with Database(db_location) as db:
            # Another sweep, or a worker that timed out, may hold the run's lock.
            with suppress(RunInUseError, RunLockLostError):
                train(**options, name=name, db=db_location, or_resume=True, helpers=False)
            with db.read() as tx:
                run = runs.get_run_by_name(tx, name)
            if is_finished := run.status == "finished":
                get_true_return(db, run)
            return is_finished

    while not retry_on_unavailable(attempt_run, _OUTAGE_TIMEOUT_SECONDS):
        time.sleep(1)
    ready()
