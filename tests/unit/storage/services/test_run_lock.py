import time

import pytest

from rlhf import UserError
from rlhf.storage import schema
from rlhf.storage.repositories import metrics, runs
from rlhf.storage.services import deletion, run_lock
from rlhf.storage.services.run_lock import RunLock, RunLockLostError
from tests.support.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("each_database")


def update_run(stored, **values):
    stored.write(runs.update_run, **values)


@pytest.fixture
def remote_lock(stored, monkeypatch):
    """A lock whose owner appears to be on another machine."""
    monkeypatch.setattr(run_lock, "_HEARTBEAT_INTERVAL_SECONDS", 0.05)
    lock = RunLock(stored.db, stored.run.id)
    update_run(stored, status="running", owner_process={"host": "remote", "pid": 1, "started": 0})
    return lock


def test_live_local_owner_keeps_lock_without_heartbeats(stored):
    lock = RunLock(stored.db, stored.run.id)
    update_run(stored, heartbeat_at=0)
    with pytest.raises(UserError, match="in use by process"):
        RunLock(stored.db, stored.run.id)
    lock.release("stopped")
    RunLock(stored.db, stored.run.id)


def test_trainer_of_deleted_run_cannot_write_to_its_successor(stored):
    lock = RunLock(stored.db, stored.run.id)
    remote_process = {"host": "elsewhere", "pid": 1, "started": 0}
    stored.write(runs.update_run, owner_process=remote_process, heartbeat_at=time.time() - 32)
    deletion.delete_run(stored.db, stored.run.id)
    successor = StoredRun(stored.db)
    RunLock(stored.db, successor.run.id)
    with pytest.raises(UserError, match="has been deleted"), lock.write() as tx:
        metrics.add_metrics(tx, lock.run_id, 1, {})
    assert successor.list_rows(schema.metrics) == []


def test_trainer_cannot_write_to_other_run_with_its_id(stored):
    """As when the file under a suspended trainer is replaced."""
    lock = RunLock(stored.db, stored.run.id)
    stored.write(runs.update_run, uid="0" * 32)
    with pytest.raises(run_lock.RunLockLostError), lock.write():
        pass


def test_remote_owner_keeps_lock_while_sending_heartbeats(stored, remote_lock):
    with remote_lock.send_heartbeats(), pytest.raises(UserError, match="on remote"):
        RunLock(stored.db, stored.run.id)


def test_remote_owner_loses_lock_after_heartbeat_timeout(stored, remote_lock):
    update_run(stored, heartbeat_at=time.time() - 31)
    assert stored.read(runs.get_run).status == "interrupted"
    update_run(stored, heartbeat_at=time.time() - 29.8)
    RunLock(stored.db, stored.run.id)  # waits for the rest of the timeout
    with pytest.raises(RunLockLostError), remote_lock.write():
        pass
