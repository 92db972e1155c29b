import pytest

from rlhf import UserError
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import checkpoints, judgments, runs
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.storage.services.run_lock import RunLock
from rlhf.storage.transfer import backup
from tests.support.queries import find_latest_checkpoint
from tests.support.stored_run import StoredRun


def read_tables(db):
    with db.read() as tx:
        tables = schema.metadata.sorted_tables
        return {t.name: tx.execute(t.select().order_by(t.c.id)).all() for t in tables}


@pytest.fixture(params=["sqlite", "postgresql"])
def target(request):
    if request.param == "sqlite":
        return "copy.db"
    return request.getfixturevalue("postgres").create_database(empty=True)


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("training", [True, False])
def test_backup_is_consistent_despite_concurrent_writes(stored, monkeypatch, training):
    stored.add_pairs(2)
    stored.write(checkpoints.add_checkpoint, Checkpoint(1, b"old"), 10)
    if training:
        RunLock(stored.db, stored.run.id)
    stored.write(runs.update_run, status="running")
    read_batches = backup._read_blob_batches

    def replace_checkpoint(tx, run_id):
        checkpoints._delete_checkpoint(tx, *checkpoints.list_checkpoints(tx, run_id))
        checkpoints.insert_checkpoint(tx, run_id, Checkpoint(2, b"new"))

    def read_batches_after_write(*arguments):
        if not stored.read(judgments.count_labels).labels:
            stored.write(replace_checkpoint)
        stored.record_answer(*stored.lease_pairs())
        return read_batches(*arguments)

    monkeypatch.setattr(backup, "_read_blob_batches", read_batches_after_write)
    backup.back_up_database(stored.db, "copy.db")
    with Database("copy.db") as copy, copy.read() as tx:
        assert find_latest_checkpoint(tx, 1) == (
            Checkpoint(1, b"old") if training else Checkpoint(2, b"new")
        )
        assert (
            judgments.count_labels(tx, 1).labels
            == len(judgments.list_labels(tx, 1))
            == (not training)
        )
        assert runs.get_run(tx, 1).status == "interrupted"


@pytest.mark.usefixtures("each_database")
def test_backup_has_every_row_and_accepts_new_ones(stored, target, monkeypatch):
    monkeypatch.setattr(backup, "_BATCH_ROWS", 5)
    stored.add_pairs(4)
    stored.record_answer(*stored.lease_pairs())
    stored.undo_answer()
    stored.record_answer(*stored.lease_pairs())
    stored.write(checkpoints.add_checkpoint, Checkpoint(1, b"weights"), 10)
    assert backup.back_up_database(stored.db, target) == 1
    with Database(target) as copy:
        assert read_tables(copy) == read_tables(stored.db)
        StoredRun(copy, "another").add_pairs(1)


def test_backup_does_not_overwrite_existing_runs(stored, target):
    with Database(target, create=True) as existing:
        StoredRun(existing, "another").add_pairs(1)
        before = read_tables(existing)
        with pytest.raises(UserError, match=r"exists|already has runs"):
            backup.back_up_database(stored.db, target)
        assert read_tables(existing) == before
