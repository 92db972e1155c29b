"""DDL helpers. Released migrations use them, so their output must never change."""

from typing import Any

import sqlalchemy as sa
from alembic import op


def make_required_column(name: str, column_type: Any, default: Any = None) -> sa.Column[Any]:
    return sa.Column(name, column_type, nullable=False, server_default=default)


def make_foreign_key(name: str, table: str, nullable: bool = False) -> sa.Column[Any]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id"), nullable=nullable)


def create_table(table: str, *columns: sa.Column[Any], unique: list[str] | None = None) -> None:
    constraints = (
        [sa.UniqueConstraint(*unique, name="_".join(["uq", table, *unique]))] if unique else []
    )
    primary_key = sa.Column("id", sa.Integer, primary_key=True)
    op.create_table(
        table, primary_key, make_required_column("created_at", sa.Double), *columns, *constraints
    )
