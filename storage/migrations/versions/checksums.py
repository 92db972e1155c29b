"""A checksum and true return for each checkpoint, and each run's origin."""

import zlib

import sqlalchemy as sa
from alembic import op

from rlhf.storage.migrations.ddl import make_required_column

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("runs", make_required_column("origin", sa.Text, ""))
    op.add_column("checkpoints", make_required_column("checksum", sa.BigInteger, "0"))
    op.add_column("checkpoints", sa.Column("true_return", sa.Double))
    op.create_index("ix_checkpoints_weights_id", "checkpoints", ["weights_id"])
    tx = op.get_bind()
    for id_ in tx.scalars(sa.text("SELECT weights_id FROM checkpoints")).all():
        data = tx.execute(sa.text("SELECT data FROM blobs WHERE id = :id"), {"id": id_}).scalar()
        tx.execute(
            sa.text("UPDATE checkpoints SET checksum = :checksum WHERE weights_id = :id"),
            {"checksum": zlib.crc32(data or b""), "id": id_},
        )
