"""Run logs, a task's presentation, reversible finishing, early clip ends and declined consent."""

import sqlalchemy as sa
from alembic import op

from rlhf.storage.migrations.ddl import make_foreign_key, make_required_column

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("runs", sa.Column("presentation", sa.JSON))
    op.add_column("runs", sa.Column("finish_snapshot", sa.JSON))
    op.add_column("clips", sa.Column("end_fraction", sa.Double))
    op.add_column("raters", make_required_column("declined", sa.Boolean, sa.false()))
    op.create_table(
        "log_entries",
        sa.Column("id", sa.Integer, primary_key=True),
        make_required_column("created_at", sa.Double),
        make_foreign_key("run_id", "runs"),
        make_required_column("kind", sa.Text),
        make_required_column("text", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_log_entries_run_id", "log_entries", ["run_id"])
