"""Executors that run jobs on Dask: on this machine's cores, or through a cluster's scheduler."""

import logging
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress

import dask.threaded
from distributed import Client, KilledWorker, as_completed

from rlhf.core.errors import UserError

Jobs = Mapping[str, Callable[[], str]]  # by name; each returns an error message, or "" on success
CompletionCallback = Callable[[str, str], None]  # takes a job's name and error message

_CONNECT_TIMEOUT_SECONDS = 10


class LocalExecutor:
    """Dask's threaded scheduler. A local cluster's port would let any local user execute code."""

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count

    def run_jobs(self, jobs: Jobs, on_completion: CompletionCallback) -> None:
        """Run all jobs, at most `worker_count` concurrently."""
        names = [*jobs]

        def handle_result(key: tuple[str, int], error: str, *_: object) -> None:
            on_completion(names[key[1]], error)

        graph = {("run", index): (jobs[name],) for index, name in enumerate(names)}
        callbacks = [(None, None, None, handle_result, None)]  # the fourth is Dask's `posttask`
        dask.threaded.get(graph, [*graph], num_workers=self._worker_count, callbacks=callbacks)

    def close(self, teardown: Callable[[], None]) -> None:
        """Call `teardown` in this process, which is the only worker."""
        teardown()


class ClusterExecutor:
    """A client of the Dask scheduler at `address`. Raises `UserError` if it cannot connect."""

    def __init__(self, address: str) -> None:
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot connect to a Dask scheduler at {address}: {error}") from None
        if not self._client.nthreads():
            logging.getLogger("rlhf").warning("The cluster has no workers yet. Waiting.")

    def run_jobs(self, jobs: Jobs, on_completion: CompletionCallback) -> None:
        """Run all jobs, resubmitting any whose worker dies. An exception cancels the rest."""
        pending, names_by_future = as_completed(loop=self._client.loop), {}

        def submit_job(name: str) -> None:
            future = self._client.submit(jobs[name], key=f"run-{uuid.uuid4().hex}")
            names_by_future[future] = name
            pending.add(future)

        try:
            for name in jobs:
                submit_job(name)
            for future in pending:
                name = names_by_future.pop(future)
                try:
                    error_message = future.result()
                except KilledWorker:  # not caused by the job, which trains in a child process
                    submit_job(name)
                except Exception as error:
                    on_completion(name, f"The Dask task raised {error!r}")
                else:
                    on_completion(name, error_message)
                future.release()  # otherwise Dask recomputes the result if its worker dies
        finally:
            with suppress(OSError):
                self._client.cancel([*names_by_future])

    def close(self, teardown: Callable[[], None]) -> None:
        """Call `teardown` on every worker, and disconnect."""
        with self._client, suppress(OSError):
            self._client.run(teardown, on_error="ignore")
