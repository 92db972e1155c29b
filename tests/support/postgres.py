"""A temporary PostgreSQL server on the loopback interface."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import psycopg

from rlhf.core.address import LOOPBACK, find_free_address
from rlhf.storage.database import Database
from tests.support.polling import wait_until

_ACCOUNT = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
_START_TIMEOUT_SECONDS = 600  # crash recovery syncs every file, which is slow on a busy disk
_NON_DURABLE_FLAGS = "-cfsync=off", "-cfull_page_writes=off", "-cautovacuum=off"
_SHARED_MEMORY = Path("/dev/shm")
_MIN_FREE_BYTES = 6 * 2**30  # each test's database takes 8 MB until the server stops


class PostgresServer:
    """Runs from construction until its `with` block ends, and then deletes its files.

    Under pytest, it is not `durable` by default: it never calls fsync, authenticates with a
    cheaper hash, and prefers a RAM disk. Commits still survive a crash of the server process.
    """

    def __init__(
        self, parent: Path | None = None, *, durable: bool = "PYTEST_VERSION" not in os.environ
    ) -> None:
        self.password, self.port = secrets.token_hex(8), find_free_address(None, 0, None).port
        if not (durable or parent) and _has_free_shared_memory():
            parent = _SHARED_MEMORY
        self._flags = () if durable else _NON_DURABLE_FLAGS
        self._directory = Path(tempfile.mkdtemp(prefix="rlhf-postgres-", dir=parent))
        (password_path := self._directory / "password").write_text(self.password)
        for path in [self._directory, password_path] if _ACCOUNT else []:
            shutil.chown(path, _ACCOUNT)
        authentication = "-Urlhf", "--pwfile=password", "-Ascram-sha-256" if durable else "-Amd5"
        options = "-EUTF8", "--no-locale", "--no-sync", "--wal-segsize=1"
        initdb = self._spawn("initdb", "-Ddata", *authentication, *options)
        assert initdb.wait() == 0, "initdb failed"
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._directory)

    def start(self) -> None:
        """Start the server, and wait until it accepts queries."""
        address = f"-h{LOOPBACK}", f"-p{self.port}", "--unix_socket_directories="
        command = "postgres", "-Ddata", *address, *self._flags
        self.process = self._spawn(*command)

        def is_ready() -> Any:
            if self.process.poll() is not None:  # the previous server's children had not exited
                self.process = self._spawn(*command)
            with suppress(psycopg.OperationalError):
                return self.execute("SELECT 1")

        wait_until(is_ready, _START_TIMEOUT_SECONDS)

    def stop(self, stop_signal: signal.Signals = signal.SIGQUIT) -> None:
        """SIGINT shuts it down cleanly. After SIGQUIT or SIGKILL, it needs crash recovery."""
        self.process.send_signal(stop_signal)
        self.process.wait()

    def get_url(self, database: str) -> str:
        return f"postgresql://rlhf:{self.password}@{LOOPBACK}:{self.port}/{database}"

    def create_database(self, *, empty: bool = False) -> str:
        """Return the URL of a new database, which has the current schema unless `empty`."""
        name, template = f"db_{secrets.token_hex(6)}", "template1" if empty else self._template
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.get_url(name)

    def execute(self, statement: str) -> Any:
        """Return the first value that `statement` gives in the maintenance database."""
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    def read_database_files(self, database: str) -> bytes:
        self.execute("CHECKPOINT")
        oid = self.execute(f"SELECT oid FROM pg_database WHERE datname = '{database}'")
        return b"".join(path.read_bytes() for path in self._directory.glob(f"data/base/{oid}/*"))

    @cached_property
    def _template(self) -> str:
        """Copying a database is faster than creating its tables."""
        with Database(self.create_database(empty=True), create=True) as db:
            return str(db.url.database)

    def _spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        path = shutil.which(program) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([path, *arguments], cwd=self._directory, user=_ACCOUNT, **quiet)


def _has_free_shared_memory() -> bool:
    return _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).free > _MIN_FREE_BYTES
