"""Custom tasks, imported runs, and person ids that are shared between runs."""

import sqlalchemy as sa
from alembic import op

from rlhf.storage.migrations.ddl import make_required_column

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("runs", sa.Column("definition", sa.JSON))
    op.add_column("runs", make_required_column("trusted", sa.Boolean, sa.true()))
    op.add_column("raters", make_required_column("person", sa.Text, ""))
    op.add_column("corrections", sa.Column("export_id", sa.Text))
    op.add_column("exhibits", make_required_column("seconds", sa.Double, "0"))
    op.execute("UPDATE raters SET person = uid")
