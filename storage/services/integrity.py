"""Scanning a whole database for corruption."""

import sqlalchemy as sa

from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import blobs, runs


def check_integrity(db: Database) -> None:
    """Raise `UserError` for a corrupt page, run or blob."""
    with db.read() as tx:
        if cause := db.backend.find_corruption(tx):
            raise db.make_corruption_error(cause)
        runs.list_runs(tx)
        blob_ids = tx.scalars(sa.select(schema.blobs.c.id)).all()
    for blob_id in blob_ids:
        with db.read() as tx:  # one transaction each, since a reader blocks commits
            row = blobs.find_blob_row(tx, blob_id)
        if row and not blobs.is_intact(row):
            raise db.make_corruption_error(
                f"blob {blob_id}, a clip or checkpoint, fails its checksum"
            )
