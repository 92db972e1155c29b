"""Alembic runs this file to apply migrations, inside the caller's transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="rlhf_version")
context.run_migrations()
