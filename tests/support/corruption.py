"""Corrupting stored data."""

import sqlalchemy as sa

from rlhf.storage import schema
from rlhf.storage.repositories import blobs


def corrupt_latest_checkpoint(tx: sa.Connection, run_id: int) -> None:
    """Flip one bit of a weight, which only the checksum can detect."""
    query = sa.select(schema.checkpoints.c.weights_id).filter_by(run_id=run_id)
    if id_ := tx.scalar(query.order_by(schema.checkpoints.c.id.desc()).limit(1)):
        data = bytearray(blobs.get_blob(tx, id_))
        data[-1] ^= 1
        tx.execute(schema.blobs.update().filter_by(id=id_).values(data=bytes(data)))
