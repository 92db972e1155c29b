"""A serializable process identity, with a liveness check."""

import socket
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import psutil

HEARTBEAT_TIMEOUT_SECONDS = 30  # after which a trainer or server counts as dead


def _get_start_time(process: psutil.Process) -> float:
    # Relative to boot, because the wall-clock start time moves when the clock is set.
    return process.create_time() - psutil.boot_time()


@cache
def _get_pid_namespace() -> str:
    """Return an identifier of the scope in which pids are unique."""
    if sys.platform != "linux":
        return ""
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot_id} {Path('/proc/self/ns/pid').readlink()}"


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    started: float  # distinguishes it from a later process with the same pid
    pid_namespace: str = ""  # distinguishes machines and containers that share a host name

    @classmethod
    def get_current(cls) -> Self:
        process = psutil.Process()
        return cls(
            socket.gethostname(), process.pid, _get_start_time(process), _get_pid_namespace()
        )

    def is_alive(self, timed_out: bool) -> bool:
        """Return whether it is running. A remote or suspended process is, unless `timed_out`."""
        if self.host != socket.gethostname() or self.pid_namespace not in (
            "",
            _get_pid_namespace(),
        ):
            return not timed_out
        try:
            process = psutil.Process(self.pid)
            is_same_process, status = (
                abs(_get_start_time(process) - self.started) < 2,
                process.status(),
            )
        except psutil.Error:
            return False
        suspended = status == psutil.STATUS_STOPPED
        return is_same_process and status != psutil.STATUS_ZOMBIE and not (suspended and timed_out)
