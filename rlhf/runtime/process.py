"""A child process that dies with its parent.

The parent writes each call as a line of JSON to the child's standard input, and keeps that pipe
open. However the parent ends, the pipe closes and the child exits. The child reports on a pipe of
its own, so that nothing that a user's code prints can be taken for a report.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any, Self

from rlhf.core.errors import UserError
from rlhf.core.system import check_system

_START_TIMEOUT_SECONDS = 60


class ManagedProcess:
    """Calls `target(db_location, ready, **arguments)` in a child. `target` is `module:function`."""

    def __init__(self, name: str, target: str, db_location: str, /, **arguments: Any) -> None:
        check_system()
        self.name, self._target, self._db_location, self._arguments = (
            name,
            target,
            db_location,
            arguments,
        )
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError), self._process:
            self.kill()
            self._listener.join()

    @property
    def was_killed(self) -> bool:
        """From outside, as when memory runs out, and not by an error that would recur."""
        return self._process.poll() == -signal.SIGKILL

    def kill(self) -> None:
        """Kill its whole process group."""
        with suppress(ProcessLookupError):
            if self._listener.is_alive() or self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)

    def get_exit_reason(self) -> str:
        self.kill()
        self._listener.join()
        return self._error or f"it ended with code {self._process.wait()}. Try `rlhf doctor`."

    def submit_call(self, /, **arguments: Any) -> None:
        """Call the target again, once the previous call has returned."""
        # Not on the command line, where any user could read a database's password.
        call = {"target": self._target, "db": self._db_location, "arguments": arguments}
        call["path"] = [*map(os.path.abspath, sys.path)]
        with suppress(BrokenPipeError):  # `raise_if_exited` says why
            print(json.dumps(call), file=self._process.stdin, flush=True)

    def wait_until_ready(self, timeout: float = _START_TIMEOUT_SECONDS) -> None:
        deadline = time.monotonic() + timeout
        while self._process.poll() is None and not self._ready.acquire(timeout=0.1):
            if time.monotonic() > deadline:
                raise UserError(f"The {self.name} did not start. Try `rlhf doctor`.")
        self.raise_if_exited()

    def raise_if_exited(self) -> None:
        if self._process.poll() is not None:
            raise UserError(f"The {self.name} has stopped: {self.get_exit_reason()}")

    def restart(self) -> None:
        logging.getLogger("rlhf").warning(f"The {self.name} was killed. Starting another.")
        self.__exit__()
        self._start()

    def _start(self) -> None:
        read_descriptor, write_descriptor = os.pipe()
        self._process = subprocess.Popen(
            # -P: the user's files must not shadow ours
            [sys.executable, "-P", "-m", "rlhf.runtime.child", str(write_descriptor)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            text=True,
            pass_fds=[write_descriptor],
            process_group=0,  # Ctrl-C is for the parent, which saves first
        )
        os.close(write_descriptor)
        self._error, self._ready = "", threading.Semaphore(0)
        self._listener = threading.Thread(
            target=self._read_reports, args=[read_descriptor], daemon=True
        )
        self._listener.start()
        self.submit_call(**self._arguments)

    def _read_reports(self, descriptor: int) -> None:
        with os.fdopen(descriptor) as reports:
            for line in reports:
                if error := json.loads(line)["error"]:
                    self._error = error
                else:
                    self._ready.release()
