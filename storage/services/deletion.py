"""Deleting a run. Blobs that it shares with runs that inherited its labels are kept."""

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import links, runs

_BATCH_SIZE = 10_000  # bound parameters per statement


def delete_run(db: Database, run_id: int) -> None:
    """Delete the run's rows and compact the database. Raises `UserError` if it is training."""
    with db.write() as tx:
        if (run := runs.get_run(tx, run_id)).trainer:
            raise UserError(
                f"{run.name!r} is in use by process {run.trainer.pid}. Stop that first."
            )
        references = schema.BLOB_REFERENCES
        blob_ids = {
            id_
            for column in references
            for id_ in tx.scalars(sa.select(column).where(column.table.c.run_id == run_id))
            if id_
        }
        for table in reversed(schema.metadata.sorted_tables):
            if (condition := _build_run_filter(table, run_id)) is not None:
                tx.execute(table.delete().where(condition))
        ids = sorted(blob_ids)
        unused = [~sa.exists().where(column == schema.blobs.c.id) for column in references]
        for start in range(0, len(ids), _BATCH_SIZE):
            in_batch = schema.blobs.c.id.in_(ids[start : start + _BATCH_SIZE])
            tx.execute(schema.blobs.delete().where(in_batch, *unused))
        links.delete_master_secret(tx, run.uid)
    db.compact()


def _build_run_filter(table: sa.Table, run_id: int) -> sa.ColumnElement[bool] | None:
    """Build the filter for the run's rows from the foreign keys, so that no table is missed."""
    if table is schema.runs:
        return table.c.id == run_id
    if "run_id" in table.c:
        return table.c.run_id == run_id
    for key in table.foreign_keys:
        if (parent := _build_run_filter(key.column.table, run_id)) is not None:
            return key.parent.in_(sa.select(key.column).where(parent))
    return None
