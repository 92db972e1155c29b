"""Large immutable values: clip arrays, videos and weights. Every read verifies a checksum."""

import zlib
from typing import Any

import sqlalchemy as sa

from rlhf.storage.errors import CorruptDataError
from rlhf.storage.schema import blobs

_INSERT = blobs.insert().returning(blobs.c.id)
_SELECT = blobs.select().where(blobs.c.id == sa.bindparam("id"))


def add_blob(tx: sa.Connection, data: bytes) -> int:
    return int(tx.execute(_INSERT, {"data": data, "checksum": zlib.crc32(data)}).scalar_one())


def get_blob(tx: sa.Connection, blob_id: int) -> bytes:
    """Return the blob's data. Raises `CorruptDataError` if it is missing or fails its checksum."""
    row = find_blob_row(tx, blob_id)
    if row is None:
        raise CorruptDataError(
            f"Blob {blob_id} is missing: its run was deleted, or the database is damaged."
        )
    if not is_intact(row):
        raise CorruptDataError(
            f"The database is damaged: blob {blob_id} fails its checksum. Restore a backup."
        )
    return bytes(row.data)


def find_blob_row(tx: sa.Connection, blob_id: int) -> sa.Row[Any] | None:
    return tx.execute(_SELECT, {"id": blob_id}).first()


def is_intact(row: sa.Row[Any]) -> bool:
    return bool(zlib.crc32(row.data) == row.checksum)


def delete_blob(tx: sa.Connection, blob_id: int) -> None:
    tx.execute(blobs.delete().where(blobs.c.id == blob_id))
