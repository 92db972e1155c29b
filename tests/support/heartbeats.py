"""Timing out a trainer without waiting."""

import time

from rlhf.core.process import HEARTBEAT_TIMEOUT_SECONDS
from rlhf.storage.database import Database
from rlhf.storage.repositories import runs


def expire_heartbeat(db: Database, run_id: int) -> None:
    """Backdate the run's heartbeat beyond the timeout. Its trainer must be suspended already."""
    with db.write(run_id) as tx:
        runs.update_run(tx, run_id, heartbeat_at=time.time() - HEARTBEAT_TIMEOUT_SECONDS - 1)
