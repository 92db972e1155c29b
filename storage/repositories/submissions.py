"""Idempotency keys of form submissions, so that a repeated submission has no effect."""

import hashlib

import sqlalchemy as sa

from rlhf.storage.schema import keys


def record_submission(tx: sa.Connection, idempotency_key: bytes) -> bool:
    """Return whether the key is new. Only its hash is stored, since link secrets derive from it.

    Call it in the write transaction of the action, so that a refused action records nothing.
    """
    name = f"submission{hashlib.sha256(idempotency_key).hexdigest()}"
    if tx.scalar(sa.select(keys.c.id).filter_by(name=name)) is not None:
        return False
    tx.execute(keys.insert(), {"name": name, "value": ""})
    return True
