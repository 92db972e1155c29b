"""The lock that gives a run one trainer. Each write checks the lock's version."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.process import HEARTBEAT_TIMEOUT_SECONDS, Process
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.repositories import runs

_RUN = schema.runs.c
_HEARTBEAT_INTERVAL_SECONDS = 2

# (run uid, lock version) of releases that this process could not store, as on a full disk.
_unstored_releases: set[tuple[str, int]] = set()


class RunInUseError(UserError):
    pass


class RunLockLostError(UserError):
    def __init__(self) -> None:
        super().__init__("Another trainer has taken this run over, so this one has stopped.")


class RunLock:
    def __init__(self, db: Database, run_id: int) -> None:
        """Acquire the lock, or raise `RunInUseError`.

        If the owner is remote or suspended, this waits for its next heartbeat or its timeout.
        """
        self.db, self.run_id, self.is_lost = db, run_id, False
        self._last_write_time, first_heartbeat = time.monotonic(), None
        while True:
            with db.write(run_id) as tx:
                run = runs.get_run(tx, run_id)
                query = sa.select(_RUN.lock_version, _RUN.heartbeat_at).where(_RUN.id == run_id)
                version, heartbeat = tx.execute(query).one()
                if not (owner := run.trainer) or (run.uid, version) in _unstored_releases:
                    self._uid, self._version = run.uid, version + 1
                    runs.update_run(
                        tx,
                        run_id,
                        lock_version=self._version,
                        owner_process=asdict(Process.get_current()),
                        heartbeat_at=time.time(),
                        control_request="",
                        warning_message="",
                        exclusion_snapshot=None,
                    )
                    return
            description = f"process {owner.pid} on {owner.host}"
            if owner.is_alive(timed_out=True) or first_heartbeat not in (None, heartbeat):
                raise RunInUseError(f"{run.name!r} is in use by {description}. Stop that first.")
            if first_heartbeat is None:
                logging.getLogger("rlhf").warning(
                    f"Waiting up to {HEARTBEAT_TIMEOUT_SECONDS} s for {description} to respond."
                )
            first_heartbeat = heartbeat
            time.sleep(_HEARTBEAT_INTERVAL_SECONDS / 4)

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Open a write transaction and record a heartbeat, or raise `RunLockLostError`."""
        claim = schema.runs.update().filter_by(
            id=self.run_id, uid=self._uid, lock_version=self._version
        )
        with self.db.write(self.run_id) as tx:
            if not tx.execute(claim.values(heartbeat_at=time.time())).rowcount:
                self.is_lost = True
                raise RunLockLostError
            yield tx
        self._last_write_time = time.monotonic()

    @contextmanager
    def send_heartbeats(self) -> Iterator[None]:
        """Send heartbeats from a thread, so that a long fit or wait does not time the lock out."""
        stop_event = threading.Event()

        def send_periodically() -> None:
            while not (stop_event.wait(_HEARTBEAT_INTERVAL_SECONDS) or self.is_lost):
                if time.monotonic() - self._last_write_time > _HEARTBEAT_INTERVAL_SECONDS:
                    with suppress(UserError), self.write():  # the trainer gets the same error
                        pass

        (thread := threading.Thread(target=send_periodically, daemon=True)).start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def release(self, status: str, activity: str = "") -> None:
        """Release the lock, and store the run's `status` and `activity`."""
        try:
            with self.write() as tx:
                runs.update_run(
                    tx, self.run_id, owner_process=None, status=status, activity=activity
                )
        except DatabaseUnavailableError:
            _unstored_releases.add((self._uid, self._version))
            raise
