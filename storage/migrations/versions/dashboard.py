"""The dashboard: corrections, artifacts (table `exhibits`) and control requests."""

import sqlalchemy as sa
from alembic import op

from rlhf.storage.migrations.ddl import create_table, make_foreign_key, make_required_column

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name in "wish", "trouble":
        op.add_column("runs", make_required_column(name, sa.Text, ""))
    create_table(
        "corrections",
        make_foreign_key("judgment_id", "judgments"),
        make_required_column("answer", sa.Text),
    )
    create_table(
        "exhibits",
        make_foreign_key("run_id", "runs"),
        make_required_column("kind", sa.Text),
        make_required_column("checkpoint_id", sa.Integer),
        make_required_column("step", sa.BigInteger),
        make_required_column("state", sa.Text),
        sa.Column("maker", sa.JSON),
        make_required_column("taken_at", sa.Double),
        make_required_column("findings", sa.JSON),
        make_foreign_key("video_id", "blobs", nullable=True),
        unique=["run_id", "kind", "checkpoint_id"],
    )
    indexed = ("corrections", "judgment_id"), ("exhibits", "state"), ("exhibits", "video_id")
    for table, column in indexed:
        op.create_index(f"ix_{table}_{column}", table, [column])
