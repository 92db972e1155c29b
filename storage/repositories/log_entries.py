"""A run's log. It names no rater and holds no link, so erasure need not search it."""

import time
from collections.abc import Mapping
from typing import Literal, NamedTuple

import sqlalchemy as sa

from rlhf.core.command import format_command
from rlhf.storage.schema import log_entries

Kind = Literal["command", "info", "warning", "traceback"]

_MAX_TEXT_LENGTH = 20_000  # of which the end is kept, as that is where a traceback has its error


class LogEntry(NamedTuple):
    created_at: float
    kind: Kind
    text: str


def add_entry(
    tx: sa.Connection, run_id: int, kind: Kind, text: str, created_at: float | None = None
) -> None:
    text = text[-_MAX_TEXT_LENGTH:].encode(errors="backslashreplace").decode()
    values = {"kind": kind, "text": text, "created_at": created_at or time.time()}
    tx.execute(log_entries.insert(), {"run_id": run_id, **values})


def add_command(
    tx: sa.Connection, run_id: int, name: str, argument: str, options: Mapping[str, object]
) -> None:
    """Store the equivalent command of a call. `sys.argv` could hold a password, or be a script."""
    add_entry(tx, run_id, "command", format_command(name, argument, options))


def list_entries(
    tx: sa.Connection, run_id: int, kind: Kind | None = None, limit: int | None = None
) -> list[LogEntry]:
    """Return the latest `limit` entries of `kind`, oldest first. None means all."""
    query = sa.select(*(log_entries.c[name] for name in LogEntry._fields)).filter_by(run_id=run_id)
    query = query.filter_by(kind=kind) if kind else query
    rows = tx.execute(query.order_by(log_entries.c.id.desc()).limit(limit))
    return [LogEntry(*row) for row in rows][::-1]
