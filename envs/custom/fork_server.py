"""A clean process that has imported Gymnasium, and forks workers in milliseconds.

Forking the trainer would copy its threads' locks and any OpenGL state. multiprocessing's own fork
server runs the user's script again in each worker.
"""

import atexit
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

from rlhf.core.errors import UserError
from rlhf.core.system import check_system
from rlhf.envs.custom import worker_loop

_MESSAGE_BYTES = 4096
_CLOSE_SECONDS = 2  # for workers to close their environments once the trainer has gone
_WORKER_MODULES = "rlhf.envs.custom.group", "rlhf.envs.custom.inspection", "rlhf.envs.custom.replay"
SINGLE_THREADED = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


class ForkServer:
    """It exits, and kills its workers, when this process ends in any way."""

    def __init__(self) -> None:
        check_system()
        self.preloaded_modules: set[str] = set()
        self._socket, remote = socket.socketpair()
        self._lock = threading.RLock()
        with remote:
            self._process = subprocess.Popen(
                # -P: the user's files must not shadow ours
                [sys.executable, "-P", "-m", __name__, str(remote.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=SINGLE_THREADED | os.environ,
                pass_fds=[remote.fileno()],
                process_group=0,  # Ctrl-C is for the trainer, which saves first
            )
        atexit.register(self._socket.close)

    @property
    def is_running(self) -> bool:
        return self._socket.fileno() >= 0 and self._process.poll() is None

    def start_worker(self, descriptor: int, dump_descriptor: int) -> int:
        """Return its pid. It prints to this process's standard error."""
        try:
            return self._request([*self.preloaded_modules], [descriptor, dump_descriptor, 2])
        except OSError as error:
            raise UserError(f"Cannot start a worker process: {error}. Lower --envs.") from None

    def kill_worker(self, pid: int) -> int | None:
        """Kill its process group, and return its exit code, unless the server has gone."""
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            os.killpg(pid, signal.SIGKILL)
        with suppress(OSError):
            return self._request(pid, [])
        return None

    def _request(self, message: Any, descriptors: list[int]) -> int:
        with self._lock:
            try:
                socket.send_fds(self._socket, [json.dumps(message).encode()], descriptors)
                if not (reply := self._socket.recv(_MESSAGE_BYTES)):
                    raise ConnectionError("the fork server has stopped")
            except BaseException:  # a late reply would be taken for the next one
                self._socket.close()
                raise
        return int(reply)


def get_fork_server() -> ForkServer:
    if not _start_fork_server(os.getpid()).is_running:
        _start_fork_server.cache_clear()
    return _start_fork_server(os.getpid())


@cache
def _start_fork_server(owner_pid: int) -> ForkServer:
    return ForkServer()


def _serve_requests(connection: socket.socket) -> None:
    """A request is modules to import and the descriptors of a new worker, or a pid to reap."""
    pids: set[int] = set()
    with suppress(ConnectionError):
        while (request := socket.recv_fds(connection, _MESSAGE_BYTES, 3))[0]:
            message, descriptors = json.loads(request[0]), request[1]
            if descriptors:
                for module in *_WORKER_MODULES, *message:
                    with suppress(ImportError):  # it may be only on the trainer's path
                        import_module(module)
                gc.freeze()  # a collection in a worker would copy every page
                if not (reply := os.fork()):
                    connection.close()
                    _become_worker(*descriptors)
                with suppress(PermissionError, ProcessLookupError):  # the worker does so too
                    os.setpgid(reply, reply)
                pids.add(reply)
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                pids.remove(message)
                reply = os.waitstatus_to_exitcode(os.waitpid(message, 0)[1])
            connection.sendall(str(reply).encode())
    time.sleep(_CLOSE_SECONDS if pids else 0)
    for pid in pids:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def _become_worker(descriptor: int, dump_descriptor: int, output_descriptor: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        worker_loop.redirect_output(output_descriptor)
        if sys.platform != "linux":  # macOS's graphics frameworks do not work after a bare fork
            descriptors = map(str, (descriptor, dump_descriptor))
            os.execl(sys.executable, sys.executable, "-P", "-m", worker_loop.__name__, *descriptors)
        worker_loop.run_worker(descriptor, dump_descriptor)
        atexit._run_exitfuncs()  # an environment may stop its simulator there
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve_requests(socket.socket(fileno=int(sys.argv[1])))
