"""Alembic migrations, applied whenever an older database is opened."""

from pathlib import Path

import sqlalchemy as sa


def upgrade_schema(tx: sa.Connection, revision: str = "head") -> None:
    """Apply the migrations up to `revision` in the transaction `tx`."""
    # Deferred: Alembic is slow to import, and most commands never need it.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, revision)
