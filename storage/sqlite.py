"""The SQLite backend: one file, with one writer at a time."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rlhf.core.errors import UserError

_MIN_VERSION = 3, 35  # for RETURNING and DROP COLUMN


class SQLite:
    def __init__(self, path: Path, create: bool = False) -> None:
        if sqlite3.sqlite_version_info < _MIN_VERSION:
            raise UserError(
                f"rlhf needs SQLite 3.35 or newer, and this Python has {sqlite3.sqlite_version}. "
                "Use a newer Python build, or give --db a PostgreSQL URL."
            )
        if create:
            _create_private_file(path)
        self._write_lock = threading.RLock()  # SQLite's busy handler polls, so it is not fair
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": 60, "isolation_level": None},
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", _configure_connection)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self.engine.begin() as tx:
            tx.exec_driver_sql("BEGIN")
            yield tx

    @contextmanager
    def write(self, run_id: int | None) -> Iterator[sa.Connection]:
        with self._write_lock, self.engine.begin() as tx:
            # A deferred transaction would fail at once on upgrading its lock, instead of waiting.
            tx.exec_driver_sql("BEGIN IMMEDIATE")
            yield tx

    @contextmanager
    def alter_schema(self) -> Iterator[sa.Connection]:
        """Open a write transaction with foreign keys off, so that tables can be rebuilt."""
        with self._write_lock, self.engine.begin() as tx:
            tx.detach()  # the setting must not return to the pool
            tx.exec_driver_sql("PRAGMA foreign_keys = OFF")  # has no effect in a transaction
            tx.exec_driver_sql("BEGIN IMMEDIATE")
            yield tx

    def compact(self) -> bool:
        with self._write_lock, self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
        return True

    def copy_to(self, path: Path) -> None:
        """Copy the file page by page, in any schema. Commits are blocked meanwhile."""
        partial_path = Path(f"{path}.part")
        partial_path.unlink(missing_ok=True)
        _create_private_file(partial_path)
        try:
            with (
                self.engine.connect() as connection,
                closing(sqlite3.connect(partial_path)) as copy,
            ):
                connection.connection.backup(copy)
            partial_path.replace(path)
        except sqlite3.Error as error:
            partial_path.unlink(missing_ok=True)
            raise UserError(f"Cannot write {path} ({error}). Is the disk full?") from None

    @staticmethod
    def find_corruption(tx: sa.Connection) -> str:
        """Return the first problem that the integrity check finds, or ""."""
        result = str(tx.exec_driver_sql("PRAGMA integrity_check(1)").scalar())
        return "" if result == "ok" else result.splitlines()[-1]

    @staticmethod
    def get_last_ids(tx: sa.Connection) -> dict[str, int]:
        """Return the highest id that each table has ever had."""
        return {name: id_ for name, id_ in tx.exec_driver_sql("SELECT * FROM sqlite_sequence")}

    @staticmethod
    def set_last_id(tx: sa.Connection, table_name: str, last_id: int) -> None:
        tx.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (table_name,))
        tx.exec_driver_sql("INSERT INTO sqlite_sequence VALUES (?, ?)", (table_name, last_id))

    @staticmethod
    def is_corrupt(error: Any) -> bool:
        code = getattr(error, "sqlite_errorcode", None)
        if code is None:  # raised by the Python driver
            return "Could not decode" in str(error)
        return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

    @staticmethod
    def is_disk_full(error: Any) -> bool:
        # A quota is reported as a failed write.
        return error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)

    @staticmethod
    def is_transient(error: Any) -> bool:
        return bool(error.sqlite_errorcode == sqlite3.SQLITE_BUSY)


def _create_private_file(path: Path) -> None:
    """Owner-only, since it will hold participant ids. The journal inherits the permissions."""
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


def _configure_connection(connection: Any, _: Any) -> None:
    # The rollback journal stays: WAL is unsafe on the network file systems of clusters.
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = EXTRA")  # a commit survives a power failure
    connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync leaves data in the drive's cache
    connection.execute("PRAGMA secure_delete = ON")  # in case `compact` is interrupted
