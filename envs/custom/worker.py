"""Calling an object that holds a user's environments, in a worker process or in this one."""

import os
import select
import signal
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

import psutil

from rlhf.core.errors import UserError
from rlhf.envs.base import WorkerKilledError
from rlhf.envs.custom.fork_server import SINGLE_THREADED, get_fork_server
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.custom.shipping import dump_recipe
from rlhf.envs.custom.stacks import format_dumped_stack
from rlhf.envs.custom.worker_loop import Host, WorkerSetup
from rlhf.envs.gl_context import choose_gl_variables

_START_TIMEOUT_FACTOR = 10  # a constructor may launch a simulator
_POLL_SECONDS, _CLOSE_SECONDS = 0.2, 10
_DEFAULT_VARIABLES = {
    "SDL_VIDEODRIVER": "offscreen",  # highway-env draws nothing under "dummy"
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "MPLBACKEND": "agg",
    **SINGLE_THREADED,
}


class Worker(ABC):
    """`create` makes its object, as `Host` does. Every other call is a method of that."""

    name = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call_method(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        self.submit_call(method, *arguments)
        return self.receive_result(timeout)

    @abstractmethod
    def submit_call(self, method: str, *arguments: Any) -> None: ...

    @abstractmethod
    def receive_result(self, timeout: float | None = None) -> Any:
        """Raise `UserError` if the call raised, or the worker has died or is hung."""

    def request_close(self) -> None:  # noqa: B027
        """Begin what `close` completes, so that many workers close at once."""

    @abstractmethod
    def close(self) -> None: ...


class LocalWorker(Worker):
    def __init__(self, recipe: EnvRecipe) -> None:
        self._host = Host(recipe)

    def submit_call(self, method: str, *arguments: Any) -> None:
        self._call = method, arguments

    def receive_result(self, timeout: float | None = None) -> Any:
        return self._host.call_method(*self._call)

    def close(self) -> None:
        self.call_method("close")


class ProcessWorker(Worker):
    def __init__(
        self, role: str, setup: WorkerSetup, timeout: float, on_wait: Callable[[], None]
    ) -> None:
        self._server, self._timeout, self._on_wait = get_fork_server(), timeout, on_wait
        self._dump_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, remote = Pipe()
        with remote:
            self.pid = self._server.start_worker(remote.fileno(), self._dump_file.fileno())
        self.name = f"the worker for {role} (pid {self.pid})"
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)
        self._pending_method = ""
        self._send_message(setup)

    def submit_call(self, method: str, *arguments: Any) -> None:
        self._pending_method = method
        self._send_message((method, arguments))

    def receive_result(self, timeout: float | None = None) -> Any:
        is_start = self._pending_method == "create"
        timeout = timeout or self._timeout * (_START_TIMEOUT_FACTOR if is_start else 1)
        waited = 0.0  # not read from a clock, which also runs while the machine is suspended
        while not self._poller.poll(1000 * _POLL_SECONDS):
            if (waited := waited + _POLL_SECONDS) >= timeout:
                raise self._make_timeout_error(timeout)
            if not self._is_alive():  # a process that it forked keeps the connection open
                raise self._make_exit_error()
            self._on_wait()
        try:
            message, result = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._make_exit_error() from None
        self._pending_method = ""
        if message:
            raise UserError(message)
        if is_start:
            self._server.preloaded_modules.update(result)
        return result

    def request_close(self) -> None:
        self._connection.close()

    def close(self) -> None:
        """Let it close its environments, and then kill whatever remains of it."""
        if self._dump_file.closed:
            return
        self.request_close()
        deadline, delay = time.monotonic() + (1 if self._pending_method else _CLOSE_SECONDS), 1e-3
        while self._is_alive() and time.monotonic() < deadline:
            time.sleep(delay := min(2 * delay, 0.05))
        self._kill_process()

    def _send_message(self, message: Any) -> None:
        with suppress(ConnectionError):  # `receive_result` says why
            self._connection.send(message)

    def _is_alive(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        return False

    def _kill_process(self) -> tuple[int | None, str]:
        """Return its exit code, and any call stack that it dumped."""
        self._connection.close()
        exit_code = self._server.kill_worker(self.pid)
        with self._dump_file as file:
            file.seek(0)
            return exit_code, format_dumped_stack(file.read().decode(errors="replace"))

    def _make_timeout_error(self, timeout: float) -> UserError:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGUSR1)
        time.sleep(_POLL_SECONDS)
        return UserError(
            f"The environment hung: {self.name} gave no result for {timeout:g} s. If it is only "
            f"slow, raise --env-timeout.{self._kill_process()[1]}"
        )

    def _make_exit_error(self) -> UserError:
        deadline = time.monotonic() + 1  # so that the exit code is its own
        while self._is_alive() and time.monotonic() < deadline:
            time.sleep(0.01)
        exit_code, stack = self._kill_process()
        if exit_code is None or exit_code == -signal.SIGKILL:
            return WorkerKilledError(f"The environment stopped: {self.name} was killed.")
        cause = f"exit code {exit_code}" if exit_code >= 0 else signal.Signals(-exit_code).name
        return UserError(f"The environment crashed: {self.name} ended with {cause}.{stack}")


class WorkerLauncher:
    """Starts workers for a recipe: in processes, unless the recipe cannot leave this one."""

    def __init__(self, recipe: EnvRecipe, timeout: float) -> None:
        self.recipe, self.timeout = recipe, timeout

    @property
    def uses_processes(self) -> bool:
        return self._pickled_recipe is not None

    def start_worker(
        self, role: str, on_wait: Callable[[], None] = lambda: None, shows_warnings: bool = False
    ) -> Worker:
        if self._pickled_recipe is None:
            return LocalWorker(self.recipe)
        setup = WorkerSetup(
            self._pickled_recipe,
            str(Path.cwd()),
            _DEFAULT_VARIABLES | choose_gl_variables() | os.environ,
            [*map(os.path.abspath, sys.path)],
            sys.argv,
            shows_warnings,
        )
        return ProcessWorker(role, setup, self.timeout, on_wait)

    @cached_property
    def _pickled_recipe(self) -> bytes | None:
        return dump_recipe(self.recipe)


def call_workers(
    workers: Sequence[Worker], method: str, arguments: Sequence[tuple[Any, ...]], limit: int
) -> list[Any]:
    """Call each worker with its arguments, at most `limit` at a time, and return the results."""
    for worker, values in zip(workers[:limit], arguments, strict=False):
        worker.submit_call(method, *values)
    results = []
    for index, worker in enumerate(workers):
        try:
            results.append(worker.receive_result())
        except UserError as error:
            if isinstance(worker, LocalWorker) or worker.name in str(error):
                raise
            cause, *stack = str(error).split("\n")
            raise UserError("\n".join([f"{cause} It ran in {worker.name}.", *stack])) from error
        if (next_index := index + limit) < len(workers):
            workers[next_index].submit_call(method, *arguments[next_index])
    return results
