"""Opening and upgrading a database, and its read and write transactions."""

import json
import logging
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.storage import schema, upgrade_copies
from rlhf.storage.errors import (
    DatabaseNotFoundError,
    DatabaseUnavailableError,
    DiskFullError,
    RunDeletedError,
)
from rlhf.storage.location import Location as Location
from rlhf.storage.location import format_location, parse_location
from rlhf.storage.migrations import upgrade_schema
from rlhf.storage.postgresql import PostgreSQL
from rlhf.storage.sqlite import SQLite

Result = TypeVar("Result")

_INSUFFICIENT_PRIVILEGE = "42501"
_RUN_EXISTS = sa.select(schema.runs.c.id).where(schema.runs.c.id == sa.bindparam("id"))


class Database:
    """A SQLite file or PostgreSQL database, upgraded to the current schema when it is opened.

    `location` is a path or URL. Without `create`, a missing or empty database raises
    `DatabaseNotFoundError`.
    """

    def __init__(self, location: Location = None, *, create: bool = False) -> None:
        self.url = parse_location(location)
        self.name, self.is_file = format_location(self.url), self.url.drivername == "sqlite"
        self._temporary_directory: tempfile.TemporaryDirectory[str] | None = None
        self.backend: SQLite | PostgreSQL
        try:
            if self.is_file and not create and not Path(self.name).exists():
                raise DatabaseNotFoundError(self.name)
            self.backend = SQLite(Path(self.name), create) if self.is_file else PostgreSQL(self.url)
            self._ensure_current_schema(create)
        except sa.exc.DBAPIError as error:
            raise UserError(
                f"Cannot open the database {self.name}: {_format_cause(error)}."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot open the database {self.name}: {error.strerror}.") from None

    @classmethod
    def open_for_service(cls, location: Location) -> Self:
        """Open it, creating tables on PostgreSQL, where a service may be the first to start."""
        return cls(location, create=parse_location(location).drivername != "sqlite")

    @property
    def location(self) -> str:
        """The location to pass to another process. It includes the password."""
        return self.name if self.is_file else self.url.render_as_string(hide_password=False)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Open a snapshot transaction. Keep it short: in SQLite, a reader blocks every commit."""
        with self._translate_errors(), self.backend.read() as tx:
            yield tx

    @contextmanager
    def write(self, run_id: int | None = None) -> Iterator[sa.Connection]:
        """Open a transaction that is durably committed when the block ends.

        It excludes all other writers, or with `run_id` only that run's. Raises `RunDeletedError` if
        that run does not exist.
        """
        if self._temporary_directory:
            raise UserError(
                f"{self.name} is an upgrade copy or a read-only file, and is never changed. Copy "
                "it to a writable file named like rlhf.db."
            )
        with self._translate_errors(), self.backend.write(run_id) as tx:
            if run_id and run_id > 0 and not tx.scalar(_RUN_EXISTS, {"id": run_id}):
                raise RunDeletedError
            yield tx

    def compact(self) -> None:
        """Rewrite the tables, so that no deleted data remains in their free space."""
        with self._translate_errors():
            if not self.backend.compact():
                logging.getLogger("rlhf").warning(
                    "The rows are deleted, but a long transaction keeps them in the server's "
                    "files. When it has ended, run VACUUM FULL."
                )

    def make_corruption_error(self, cause: str) -> UserError:
        return UserError(f"The database {self.name} is damaged: {cause}. Restore a backup.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.backend.engine.dispose()
        if self._temporary_directory:
            self._temporary_directory.cleanup()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except json.JSONDecodeError:
            raise self.make_corruption_error("a row holds invalid JSON") from None
        except sa.exc.DatabaseError as error:
            if self.backend.is_corrupt(error.orig):
                raise self.make_corruption_error(_format_cause(error)[:100]) from None
            message = f"Cannot use the database {self.name}: {_format_cause(error)}."
            if getattr(error.orig, "sqlstate", None) == _INSUFFICIENT_PRIVILEGE:
                raise UserError(message) from None
            if not isinstance(error, sa.exc.OperationalError | sa.exc.InternalError):
                raise
            if self.backend.is_disk_full(error.orig):
                raise DiskFullError(
                    f"Cannot write to {self.name}, as its disk is full or failing. Free some "
                    "space; what was stored is safe."
                ) from None
            is_transient = error.connection_invalidated or self.backend.is_transient(error.orig)
            raise (DatabaseUnavailableError if is_transient else UserError)(message) from None

    def _ensure_current_schema(self, create: bool) -> None:
        with self.read() as tx:
            revision = self._read_revision(tx)
        if revision == schema.REVISION:
            return
        if revision is None and not create:
            raise DatabaseNotFoundError(self.name)
        path = Path(self.name)
        if self.is_file and (upgrade_copies.is_upgrade_copy(path) or not os.access(path, os.W_OK)):
            self.backend.engine.dispose()
            self._temporary_directory = tempfile.TemporaryDirectory(prefix="rlhf-")
            self.backend = SQLite(
                shutil.copyfile(path, Path(self._temporary_directory.name, "upgraded.db"))
            )
        with self._translate_errors(), self.backend.alter_schema() as tx:
            revision = self._read_revision(tx)  # another process may have upgraded it meanwhile
            if revision is None:
                schema.create_tables(tx)
            elif revision != schema.REVISION:
                self._upgrade(tx, revision)

    def _upgrade(self, tx: sa.Connection, revision: str) -> None:
        if self._temporary_directory or not isinstance(self.backend, SQLite):
            return upgrade_schema(tx)
        self.backend.copy_to(copy := upgrade_copies.choose_copy_path(Path(self.name), revision))
        logging.getLogger("rlhf").warning(
            f"Upgrading the database. A copy in the old schema is at {copy}."
        )
        try:
            upgrade_schema(tx)
        except BaseException:
            copy.unlink()  # a failed upgrade changes nothing, and copies would accumulate
            raise

    def _read_revision(self, tx: sa.Connection) -> str | None:
        tables = sa.inspect(tx).get_table_names()
        if not tables:
            return None
        if "rlhf_version" not in tables:
            raise UserError(f"{self.name} belongs to another program. Choose another with --db.")
        revision = str(tx.scalar(sa.text("SELECT version_num FROM rlhf_version")))
        if not (revision.isdecimal() and int(revision) <= int(schema.REVISION)):
            raise UserError(f"{self.name} was written by a newer release. Upgrade rlhf.")
        return revision


def retry_on_unavailable(action: Callable[[], Result], timeout: float = math.inf) -> Result:
    """Return `action()`. Retry for `timeout` seconds from its first `DatabaseUnavailableError`."""
    deadline = None
    while True:
        try:
            return action()
        except DatabaseUnavailableError as error:
            if deadline is None:
                logging.getLogger("rlhf").warning(f"{error} Trying again.")
                deadline = time.monotonic() + timeout
            elif time.monotonic() > deadline:
                raise
            time.sleep(1)


def _format_cause(error: sa.exc.DBAPIError) -> str:
    return str(error.orig).partition("\n")[0].rstrip(".")
