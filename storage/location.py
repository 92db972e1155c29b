"""Parsing a database location, and formatting it without its password."""

import os
import re
from pathlib import Path

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.paths import wrap_path_errors

Location = str | os.PathLike[str] | None

# It never quotes the input, which could contain a password anywhere.
_MALFORMED_URL_MESSAGE = (
    "Cannot use that database URL. Give a file's path, or "
    "postgresql://USER:PASSWORD@HOST:PORT/NAME, with any @ in the password written as %40."
)


def parse_location(location: Location) -> sa.URL:
    """Return the URL of `location`, else of RLHF_DB, else of ./rlhf.db; or raise `UserError`."""
    text = os.fspath(location or os.environ.get("RLHF_DB") or "rlhf.db")
    if not re.search(r"://|^\s*postgres(ql)?[:+]|\bpassword=|:[^/\\]*@", text, re.IGNORECASE):
        return _make_sqlite_url(text)
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        raise UserError(_MALFORMED_URL_MESSAGE) from None
    dialect = url.drivername.lower().partition("+")[0]
    if dialect == "sqlite":
        return _make_sqlite_url(url.database or ":memory:")
    if (
        dialect not in ("postgresql", "postgres")
        or "@" in f"{url.host}{url.database}{[*url.query]}"
    ):
        raise UserError(_MALFORMED_URL_MESSAGE)
    return url.set(drivername="postgresql")


def format_location(url: sa.URL) -> str:
    """Return the location without its password. It works as --db if PGPASSWORD is set."""
    if url.drivername == "sqlite":
        return str(url.database)
    secret_keys = [key for key in url.query if "pass" in key.lower()]
    redacted = url._replace(password=None).difference_update_query(secret_keys)
    return redacted.render_as_string()


def _make_sqlite_url(path: str) -> sa.URL:
    if path == ":memory:":
        raise UserError("An in-memory database would lose every answer. Give --db a file.")
    with wrap_path_errors("use the database path", path):
        resolved = Path(path).expanduser().resolve()
        if resolved.exists() and not resolved.is_file():  # SQLite would block on a pipe
            raise UserError(f"{path} is a directory, pipe or device. A database is a regular file.")
    return sa.URL.create("sqlite", database=str(resolved))
