"""Long-running subprocesses that can be killed and restarted, as under Docker Compose."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from rlhf.core.address import LOOPBACK, find_free_address
from tests.support.polling import wait_until
from tests.support.processes import has_exited, rlhf_command


class Service:
    def __init__(self, command: list[str], log: Path, db: str) -> None:
        self._command, self.log, self._env = command, log, os.environ | {"RLHF_DB": db}
        self.descendants: set[psutil.Process] = set()  # every process seen in its tree
        self._scanned_pids: list[int] = []
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = psutil.Popen(
                self._command, stdout=log, stderr=subprocess.STDOUT, env=self._env
            )

    def poll(self) -> int | None:
        """Record its descendants, and return its exit code or None."""
        if (pids := psutil.pids()) != self._scanned_pids:  # `children` reads every process's status
            self._scanned_pids = pids
            with suppress(psutil.NoSuchProcess):
                self.descendants |= {self.process, *self.process.children(recursive=True)}
        return self.process.poll()

    def kill(self) -> None:
        """Kill only the root process, so that its children must exit by themselves."""
        if self.poll() is None:
            self.process.kill()
        self.process.wait()

    def get_cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])


class Services(dict[str, Service]):
    def __init__(self, log_directory: Path, db: str) -> None:
        self._log_directory, self._db = log_directory, db

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_all()

    def start_rlhf(self, name: str, *arguments: object) -> Service:
        return self._start_service(name, rlhf_command(*arguments))

    def start_dask_scheduler(self) -> str:
        port = find_free_address(None, 0, None).port
        self._start_dask("scheduler", "scheduler", f"--port={port}")
        return f"tcp://{LOOPBACK}:{port}"

    def start_dask_worker(self, name: str, scheduler: str) -> Service:
        return self._start_dask(name, "worker", scheduler, "--nthreads=1", "--no-nanny")

    def kill_all(self) -> list[psutil.Process]:
        """Kill every service, and return the descendants that did not exit by themselves."""
        for service in self.values():
            service.kill()
        descendants = {process for service in self.values() for process in service.descendants}
        with suppress(TimeoutError):
            wait_until(lambda: all(map(has_exited, descendants)), 20)
        survivors = [process for process in descendants if not has_exited(process)]
        for process in survivors:
            process.kill()
        return survivors

    def _start_dask(self, name: str, *arguments: str) -> Service:
        loopback_flags = f"--host={LOOPBACK}", "--no-dashboard", f"--dashboard-address={LOOPBACK}:0"
        return self._start_service(
            name, [sys.executable, "-m", "dask", *arguments, *loopback_flags]
        )

    def _start_service(self, name: str, command: list[str]) -> Service:
        self[name] = Service(command, self._log_directory / f"{name}.log", self._db)
        return self[name]
