import pytest

from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.services import deletion
from rlhf.storage.transfer import backup
from tests.support.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("each_database")


TABLES = schema.runs, schema.raters, schema.pairs, schema.clips, schema.judgments, schema.blobs


def create_labelled_run(db):
    stored = StoredRun(db)
    stored.add_pairs(1)
    stored.record_answer(*stored.lease_pairs())
    return stored, {(table.name, row.id) for table in TABLES for row in stored.list_rows(table)}


def test_deleted_ids_are_not_reused_even_in_a_backup(db):
    stored, old_ids = create_labelled_run(db)
    deletion.delete_run(db, stored.run.id)
    backup.back_up_database(db, "copy.db")
    with Database("copy.db") as copy:
        for database in db, copy:
            assert not old_ids & create_labelled_run(database)[1]
