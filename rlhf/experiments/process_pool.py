"""The pool of trainer processes in which a Dask worker executes a sweep's runs.

Concurrent runs share neither an interpreter nor random generators, and a crash affects one run
only. A process is reused for later runs, so that it imports torch once.
"""

import math
import queue
from collections import defaultdict
from dataclasses import dataclass, field

from pydantic import SecretStr

from rlhf.core.errors import UserError
from rlhf.experiments.grid import RunSpec
from rlhf.runtime.process import ManagedProcess

_MAX_ATTEMPTS = 5  # a run that is killed this often may itself be exhausting the memory
_TARGET = "rlhf.experiments.training_job:train_and_score"


@dataclass
class _ProcessPool:
    idle: queue.SimpleQueue[ManagedProcess] = field(default_factory=queue.SimpleQueue)
    busy: set[ManagedProcess] = field(default_factory=set)
    is_closed: bool = False


# By sweep id, because a user's modules may change between two sweeps.
_pools: dict[str, _ProcessPool] = defaultdict(_ProcessPool)


def execute_run(
    sweep_id: str, db_location: SecretStr, spec: RunSpec, working_directory: str
) -> str:
    """Train and score a run in a pooled process. Return an error message, or "" on success.

    If the process is killed, the run resumes in another, up to `_MAX_ATTEMPTS` attempts in all.
    """
    pool, arguments = _pools[sweep_id], {**spec._asdict(), "working_directory": working_directory}
    for _ in range(_MAX_ATTEMPTS):
        try:
            (process := pool.idle.get_nowait()).submit_call(**arguments)
        except queue.Empty:
            process = ManagedProcess(
                "trainer", _TARGET, db_location.get_secret_value(), **arguments
            )
        pool.busy.add(process)
        if pool.is_closed:
            process.kill()
        try:
            process.wait_until_ready(math.inf)
        except UserError:
            with process:
                if pool.is_closed or not process.was_killed:
                    return process.get_exit_reason()
        else:
            pool.idle.put(process)
            return ""
        finally:
            pool.busy.discard(process)
    return f"The trainer process got SIGKILL {_MAX_ATTEMPTS} times. Check the available memory."


def close_pool(sweep_id: str) -> None:
    """Kill the sweep's processes on this worker, including any that start later."""
    pool = _pools[sweep_id]
    pool.is_closed = True
    for process in [*pool.busy]:
        process.kill()
    while not pool.idle.empty():
        with pool.idle.get():
            pass
