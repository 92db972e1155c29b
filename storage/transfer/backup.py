"""Online backup of a consistent snapshot of the database.

Only the small tables are read in the snapshot. Blobs are immutable, so short reads follow.
"""

import logging
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.location import format_location, parse_location
from rlhf.storage.repositories.blobs import find_blob_row, is_intact
from rlhf.storage.schema import blobs

_TABLES = [table for table in schema.metadata.sorted_tables if table is not blobs]
_BATCH_BYTES, _BATCH_ROWS = 2**22, 200
_MAX_ATTEMPTS = 5

_Snapshot = dict[sa.Table, Sequence[sa.Row[Any]]]
_Batch = list[dict[str, Any]]


class _BlobDeletedError(Exception):
    """A blob was deleted before it was copied."""


def back_up_database(db: Database, location: str) -> int:
    """Copy atomically to a new SQLite file or an empty database, and return the run count."""
    if not location.strip():
        raise UserError("Name a file for the backup.")
    if (url := parse_location(location)).drivername != "sqlite":
        return _copy_with_retries(db, location)
    path = Path(format_location(url))
    try:
        if path.exists():
            raise UserError(f"{path} exists. Name a new file.")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".rlhf-") as temporary_directory:
            temporary_path = Path(temporary_directory, "backup")
            run_count = _copy_with_retries(db, str(temporary_path))
            temporary_path.rename(path)
        _sync_directory(path.parent)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    return run_count


def _copy_with_retries(db: Database, location: str) -> int:
    with Database(location, create=True) as target:
        for _ in range(_MAX_ATTEMPTS):
            try:
                return _copy_snapshot(db, target)
            except _BlobDeletedError:
                continue
    raise UserError("Blobs are missing, or runs kept being deleted meanwhile. Try again.")


def _copy_snapshot(db: Database, target: Database) -> int:
    if target.name == db.name:
        raise UserError("That is the database itself. Name a new file.")
    with db.read() as tx:
        rows: _Snapshot = {table: tx.execute(table.select()).all() for table in _TABLES}
        last_ids, short_lived = db.backend.get_last_ids(tx), _read_short_lived_blobs(tx, rows)
    with target.write() as tx:
        if tx.scalar(sa.select(sa.func.count()).select_from(schema.runs)):
            raise UserError(f"{target.name} already has runs. Name an empty database.")
        tx.execute(schema.keys.delete())
        for batch in filter(None, chain([short_lived], _read_blob_batches(db, rows, short_lived))):
            tx.execute(blobs.insert(), batch)
        for table in filter(rows.get, _TABLES):
            tx.execute(table.insert(), [row._asdict() for row in rows[table]])
        tx.execute(schema.runs.update().values(owner_process=None))  # the copy has no trainer
        tx.execute(schema.artifacts.update().filter_by(state="pending").values(worker_process=None))
        for table_name, last_id in last_ids.items():  # so that deleted rows' ids stay unused
            if last_id:
                target.backend.set_last_id(tx, table_name, last_id)
    return len(rows[schema.runs])


def _read_short_lived_blobs(tx: sa.Connection, rows: _Snapshot) -> _Batch:
    """Read the blobs that trainers will soon delete: each active run's two latest checkpoints."""
    ids = defaultdict(list)
    for checkpoint in sorted(rows[schema.checkpoints], key=lambda row: row.id):
        ids[checkpoint.run_id].append(checkpoint.weights_id)
    latest_ids = [id_ for run in rows[schema.runs] if run.owner_process for id_ in ids[run.id][-2:]]
    return [row._asdict() for row in tx.execute(blobs.select().where(blobs.c.id.in_(latest_ids)))]


def _read_blob_batches(db: Database, rows: _Snapshot, copied: _Batch) -> Iterator[_Batch]:
    """Yield blobs in batches, starting with those deleted soonest: the latest non-clip ones."""
    ordered_ids = []
    for column in sorted(schema.BLOB_REFERENCES, key=lambda column: column.table is schema.clips):
        ids = (getattr(row, column.name) for row in rows[column.table])
        ordered_ids += sorted(filter(None, ids), reverse=True)
    copied_ids = {blob["id"] for blob in copied}
    pending_ids = [id_ for id_ in dict.fromkeys(ordered_ids) if id_ not in copied_ids][::-1]
    while pending_ids:
        batch: _Batch = []
        size = 0
        with db.read() as tx:
            while pending_ids and size < _BATCH_BYTES and len(batch) < _BATCH_ROWS:
                if not (blob := find_blob_row(tx, pending_ids.pop())):
                    raise _BlobDeletedError
                if not is_intact(blob):  # failing would leave all the other data without a backup
                    logging.getLogger("rlhf").warning(
                        f"Blob {blob.id} is damaged, and is copied as it is. Keep earlier backups."
                    )
                batch.append(blob._asdict())
                size += len(blob.data)
        yield batch


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
