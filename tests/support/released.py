"""Databases that released versions wrote, and the check that their upgrade succeeded."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.services.integrity import check_integrity
from rlhf.storage.transfer.backup import back_up_database
from tests.support.paths import RELEASED


def restore_released_database(name):
    """Upgrade `RELEASED / name` into ./rlhf.db, and into the server at RLHF_DB if that is set."""
    Path("rlhf.db").write_bytes(_upgrade_database(name))
    if url := os.environ.get("RLHF_DB"):
        with Database("rlhf.db") as db:
            back_up_database(db, url)


def assert_current_schema(db):
    with db.read() as tx:
        context = MigrationContext.configure(tx, opts={"version_table": "rlhf_version"})
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []
    check_integrity(db)


@cache
def _upgrade_database(name):
    with tempfile.TemporaryDirectory() as directory:
        path = shutil.copyfile(RELEASED / name, Path(directory, "rlhf.db"))
        with Database(path):
            return path.read_bytes()
