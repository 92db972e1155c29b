"""The PostgreSQL backend. Advisory locks serialize each run's writers, as SQLite's lock does."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from rlhf.storage import schema

_LOCK_KEY = int.from_bytes(b"rlhf")

# The timeouts end a suspended writer's session, so that it cannot block the others indefinitely.
_LOCK_RUN = sa.text(
    "SELECT set_config('idle_in_transaction_session_timeout', '20s', true), "
    f"pg_advisory_xact_lock_shared({_LOCK_KEY}, 0), pg_advisory_xact_lock({_LOCK_KEY}, :run)"
)
_LOCK_DATABASE = sa.text(
    "SELECT set_config('idle_in_transaction_session_timeout', '120s', true), "
    f"pg_advisory_xact_lock({_LOCK_KEY}, 0)"
)
# These detect an unreachable server within a minute. The URL can override them.
_CONNECTION_OPTIONS = {
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "50000",
    "client_encoding": "utf8",
}
_COUNT_OLDER_READERS = sa.text(
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND age(backend_xmin) > age(xid(CAST(:now AS xid8)))"
)
_COMPACT_TIMEOUT_SECONDS = 30
_DISK_FULL = "53100"
_CORRUPTION_STATES = "XX001", "XX002"
# SQLSTATE prefixes: connection, idle timeout, rollback, resources, lock timeout and shutdown.
_TRANSIENT_STATES = "08", "25P03", "40", "53", "55P03", "57"


class PostgreSQL:
    def __init__(self, url: sa.URL) -> None:
        self.engine = sa.create_engine(
            url.set(query={**_CONNECTION_OPTIONS, **url.query}),
            isolation_level="READ COMMITTED",  # a writer sees every commit before its lock
            pool_pre_ping=True,
            hide_parameters=True,
        )
        self._snapshot_engine = self.engine.execution_options(isolation_level="REPEATABLE READ")
        sa.event.listen(self.engine, "connect", _configure_connection)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._snapshot_engine.begin() as tx:
            yield tx

    @contextmanager
    def write(self, run_id: int | None) -> Iterator[sa.Connection]:
        with self.engine.begin() as tx:
            tx.execute(_LOCK_DATABASE if run_id is None else _LOCK_RUN, {"run": run_id})
            yield tx

    def alter_schema(self) -> AbstractContextManager[sa.Connection]:
        return self.write(None)

    def compact(self) -> bool:
        """Rewrite the tables, and return whether that finished before the timeout.

        Blobs are skipped: they hold no rater data, and rewriting them would block every run.
        """
        deadline = time.monotonic() + _COMPACT_TIMEOUT_SECONDS
        tables = [
            table.name for table in schema.metadata.sorted_tables if table is not schema.blobs
        ]
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.detach()  # the setting must not return to the pool
            # Other queries queue behind VACUUM.
            connection.exec_driver_sql("SET lock_timeout = '1s'")
            now = connection.scalar(sa.text("SELECT pg_snapshot_xmax(pg_current_snapshot())::text"))
            while tables and time.monotonic() < deadline:
                # VACUUM keeps the rows that an older snapshot can see.
                if connection.scalar(_COUNT_OLDER_READERS, {"now": now}):
                    time.sleep(0.1)
                    continue
                with suppress(sa.exc.OperationalError):
                    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {tables[-1]}")
                    tables.pop()
        return not tables

    @staticmethod
    def find_corruption(tx: sa.Connection) -> str:
        """Read every table and return "". The server raises an error for a corrupt page."""
        for table in schema.metadata.sorted_tables:
            tx.execute(sa.select(sa.func.max(table.c.created_at)))
        return ""

    @staticmethod
    def get_last_ids(tx: sa.Connection) -> dict[str, int]:
        """Return the highest id that each table has ever had."""
        last_value = sa.text("SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, 'id'))")
        return {name: tx.scalar(last_value, {"name": name}) or 0 for name in schema.metadata.tables}

    @staticmethod
    def set_last_id(tx: sa.Connection, table_name: str, last_id: int) -> None:
        sequence = sa.func.pg_get_serial_sequence(table_name, "id")
        tx.execute(sa.select(sa.func.setval(sequence, last_id)))

    @staticmethod
    def is_corrupt(error: Any) -> bool:
        return error.sqlstate in _CORRUPTION_STATES

    @staticmethod
    def is_disk_full(error: Any) -> bool:
        return bool(error.sqlstate == _DISK_FULL)

    @staticmethod
    def is_transient(error: Any) -> bool:
        if error.sqlstate is None:  # no response from the server
            return type(error).__name__ in ("OperationalError", "ConnectionTimeout")
        return bool(error.sqlstate.startswith(_TRANSIENT_STATES))


def _configure_connection(connection: Any, _: Any) -> None:
    connection.execute(
        "SET jit = off;"  # JIT compilation takes longer than any of these queries
        "SET lock_timeout = '150s';"
        "SET tcp_user_timeout = '20s';"  # for a client that is suspended while receiving a blob
        "SELECT set_config('synchronous_commit', 'on', false) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.commit()
