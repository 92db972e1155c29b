"""Seeded faults, while synthetic raters answer over HTTP and a sweep runs on Dask."""

import random
import signal
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from rlhf.core.address import LOOPBACK, find_free_address
from rlhf.storage.database import Database
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.repositories import checkpoints, judgments, links, metrics, raters, runs
from rlhf.storage.services import deletion
from tests.support.corruption import corrupt_latest_checkpoint
from tests.support.heartbeats import expire_heartbeat
from tests.support.http_client import HttpClient, retry_request
from tests.support.polling import wait_until
from tests.support.postgres import PostgresServer
from tests.support.processes import has_exited
from tests.support.queries import find_latest_checkpoint
from tests.support.services import Services

_RATER_COUNT = 3
_SWEEP = """task = "reacher"
algo = "ppo"
seed = [1, 2]
rater = "oracle"
labels = {labels}
steps = {steps}
"""
_TRAINER_FLAGS = "--algo=ppo", "--threads=1"
_IDLE_POLL_SECONDS = 0.75  # as on a guest's page
_SWEEP_LABELS = 40


class FaultScenario:
    """A run on services that share only the database. Answers are rationed between faults."""

    def __init__(
        self,
        db: Database,
        log_directory: Path,
        server: PostgresServer | None,
        disk: Path | None,
        seed: int,
    ) -> None:
        self._db, self._log_directory, self._server, self._disk = db, log_directory, server, disk
        self._random, self._seed = random.Random(seed), seed
        self._services = Services(log_directory, db.location)
        self._acknowledged: list[tuple[int, int, str]] = []  # (rater id, pair id, answer)
        self._answer_limit, self._stop_event = 0, threading.Event()
        self._misattributed = 0  # runs that a deleted run's trainer has written to
        self._rater_futures: list[Future[None]] = []

    def run(self, faults: int, labels: int) -> dict[str, Any]:
        with self._services, ThreadPoolExecutor(_RATER_COUNT) as pool:
            try:
                self._rater_futures = [
                    pool.submit(self._run_rater, *each) for each in self._start_services(labels)
                ]
                injected = self._inject_faults(faults, labels)
                self._answer_limit = 2 * labels
                self._wait_until(
                    lambda: self._find_run().status == "finished" and self._is_sweep_done()
                )
                for future in self._rater_futures:
                    future.result()
            finally:
                self._stop_event.set()
            survivors = self._services.kill_all()
        return {"faults": injected, "left_behind": len(survivors), **self._audit_results(labels)}

    def _start_services(self, labels: int) -> list[tuple[int, str]]:
        services, ports = self._services, [find_free_address(None, 0, None).port for _ in range(2)]
        for number, port in enumerate(ports):
            services.start_rlhf(
                f"web{number}", "serve", "--no-browser", "--no-helpers", "--port", port
            )
        services.start_rlhf("worker", "worker")
        train = "train", "pendulum", "--name=run", "--or-resume", "--no-helpers", *_TRAINER_FLAGS
        sizes = f"--labels={labels}", f"--steps={100 * labels}", "--rounds=10", "--fit-updates=5"
        services.start_rlhf("trainer", *train, *sizes, "--clip-seconds=0.2", "--seed", self._seed)
        services.start_dask_worker("dask", scheduler := services.start_dask_scheduler())
        (file := self._log_directory / "sweep.toml").write_text(
            _SWEEP.format(labels=_SWEEP_LABELS, steps=300 * labels)
        )
        services.start_rlhf("sweep", "sweep", file, "--scheduler", scheduler)
        self._wait_until(self._find_run)
        with self._db.write() as tx:
            invited = raters.invite_raters(tx, runs.get_run_by_name(tx, "run").id, [], _RATER_COUNT)
            secrets = {rater.id: links.create_link(tx, rater) for rater in invited}
        return [
            (id_, f"http://{LOOPBACK}:{ports[id_ % 2]}/enter/{secret}")
            for id_, secret in secrets.items()
        ]

    def _run_rater(self, rater_id: int, link: str) -> None:
        client, rng = retry_request(lambda: HttpClient(link)), random.Random(rater_id)
        next_poll_time = 0.0
        while not self._stop_event.wait(0.15):
            if len(self._acknowledged) >= self._answer_limit and time.monotonic() < next_poll_time:
                continue
            next_poll_time = time.monotonic() + _IDLE_POLL_SECONDS
            state = retry_request(lambda: client.post("state"))
            if state["phase"] == "done":
                return
            if state["pairs"] and len(self._acknowledged) < self._answer_limit:
                pair, answer = state["pairs"][0], rng.choice(["left", "right", "tie"])
                assert b"ftyp" in retry_request(partial(client.get, pair["left"]))
                retry_request(partial(client.submit_answer, pair, answer, 1))
                self._acknowledged.append((rater_id, pair["id"], answer))

    def _inject_faults(self, count: int, labels: int) -> Counter[str]:
        faults: dict[str, Callable[[], None]] = {
            "kill the trainer": lambda: self._services["trainer"].kill(),
            "kill the worker": lambda: self._services["worker"].kill(),
            "kill a web server": lambda: self._services[f"web{self._random.randrange(2)}"].kill(),
            "kill a Dask worker": lambda: self._services["dask"].kill(),
            "damage a checkpoint": self._corrupt_checkpoint,
            "suspend the trainer": lambda: self._suspend_service("trainer"),
            "suspend the worker": lambda: self._suspend_service("worker"),
            "suspend a web server": lambda: self._suspend_service(
                f"web{self._random.randrange(2)}"
            ),
            "delete a suspended trainer's run": self._delete_suspended_run,
            **({"restart PostgreSQL": self._restart_postgres} if self._server else {}),
            **({"fill the disk": self._fill_disk} if self._disk else {}),
        }
        injected, answers_per_fault = Counter[str](), (labels - 2 * _RATER_COUNT) // (count + 1)
        self._answer_limit = answers_per_fault
        self._wait_until(lambda: self._find_run().steps and self._is_sweep_training())
        while injected.total() < count:
            for name in self._random.sample([*faults], len(faults))[: count - injected.total()]:
                # Inject just as answers resume, so that some requests are in flight.
                self._wait_until(lambda: len(self._acknowledged) >= self._answer_limit)
                if "Dask" in name:
                    self._wait_until(lambda: self._is_sweep_training() or self._is_sweep_done())
                    if self._is_sweep_done():
                        continue
                self._answer_limit += answers_per_fault
                time.sleep(self._random.uniform(0.05, 0.4))
                faults[name]()
                injected[name] += 1
        return injected

    def _corrupt_checkpoint(self) -> None:
        self._wait_until(lambda: self._read(checkpoints.list_checkpoints, self._find_run().id))
        self._services["trainer"].kill()
        with self._db.write() as tx:
            corrupt_latest_checkpoint(tx, runs.get_run_by_name(tx, "run").id)

    def _suspend_service(self, name: str) -> None:
        """Suspend the service at any point, even within a transaction."""
        self._wait_until(lambda: self._services[name].poll() is None)
        with suppress(psutil.NoSuchProcess):
            self._services[name].process.suspend()
            time.sleep(self._random.uniform(1, 3))
            self._services[name].process.resume()

    def _delete_suspended_run(self) -> None:
        """Resume a trainer after its run was deleted and the name reused. Then delete that run."""
        train = (
            "train",
            "reacher",
            "--name=deleted",
            "--rater=oracle",
            "--labels=8",
            *_TRAINER_FLAGS,
        )
        with Services(self._log_directory, self._db.location) as services:
            suspended = services.start_rlhf("suspended", *train, f"--steps={10**9}")
            self._wait_until(
                lambda: (run := self._read(runs.find_run_by_name, "deleted")) and run.steps
            )
            self._suspend_between_transactions(suspended.process)
            expire_heartbeat(self._db, self._read(runs.get_run_by_name, "deleted").id)
            self._wait_until(lambda: not self._read(runs.get_run_by_name, "deleted").trainer)
            deletion.delete_run(self._db, self._read(runs.get_run_by_name, "deleted").id)

            successor = services.start_rlhf("successor", *train, "--steps=4096")
            self._wait_until(lambda: successor.poll() is not None)
            run_id = self._read(runs.get_run_by_name, "deleted").id
            queries = (
                runs.get_run,
                checkpoints.list_checkpoints,
                metrics.list_metrics,
                judgments.list_judgments,
            )
            before = [self._read(query, run_id) for query in queries]
            suspended.process.resume()
            self._wait_until(lambda: suspended.poll() is not None)
            self._misattributed += before != [self._read(query, run_id) for query in queries]
            assert "has been deleted" in suspended.log.read_text().splitlines()[-1]
            deletion.delete_run(self._db, run_id)

    def _suspend_between_transactions(self, process: psutil.Process) -> None:
        """In SQLite, a suspended transaction would block the deletion. A server ends it."""
        with ExitStack() as stack:
            if self._db.is_file:
                connection = stack.enter_context(closing(sqlite3.connect(self._db.name, 60)))
                connection.execute("BEGIN EXCLUSIVE")
            process.suspend()
            wait_until(lambda: process.status() == psutil.STATUS_STOPPED)

    def _restart_postgres(self) -> None:
        assert self._server
        backends = psutil.Process(self._server.process.pid).children()
        self._server.stop(self._random.choice([signal.SIGINT, signal.SIGQUIT, signal.SIGKILL]))
        time.sleep(self._random.uniform(0, 1))
        self._server.start()
        wait_until(lambda: all(map(has_exited, backends)))

    def _fill_disk(self) -> None:
        assert self._disk
        with tempfile.TemporaryFile(dir=self._disk, buffering=0) as filler:
            for size in 2**20, 512:
                with suppress(OSError):
                    while True:
                        filler.write(bytes(size))
            time.sleep(self._random.uniform(1.5, 3))

    def _wait_until(self, condition: Callable[[], Any]) -> None:
        """Wait for `condition`, restarting any service that has failed or been killed."""

        def attempt() -> Any:
            if self._server and self._server.process.poll() is not None:
                self._server.start()
            for service in self._services.values():
                if service.poll():
                    service.start()
            for future in self._rater_futures:
                if future.done():
                    future.result()
            time.sleep(0.1)
            with suppress(DatabaseUnavailableError):
                return condition()

        wait_until(attempt, 300)

    def _read(self, query: Callable[..., Any], *arguments: Any) -> Any:
        with self._db.read() as tx:
            return query(tx, *arguments)

    def _find_run(self) -> Any:
        return self._read(runs.find_run_by_name, "run")

    def _is_sweep_training(self) -> bool:
        return any(run.trainer for run in self._read(runs.list_runs) if run.name != "run")

    def _is_sweep_done(self) -> bool:
        return self._services["sweep"].poll() == 0

    def _audit_results(self, labels: int) -> dict[str, Any]:
        all_runs, sent = self._read(runs.list_runs), Counter(self._acknowledged)
        stored_judgments = self._read(judgments.list_judgments, self._find_run().id)
        stored = Counter((each.rater_id, each.pair_id, each.answer) for each in stored_judgments)
        on_budget = [
            run.status == "finished"
            and len(self._read(judgments.list_labels, run.id))
            == (labels if run.name == "run" else _SWEEP_LABELS)
            and self._read(find_latest_checkpoint, run.id).step >= run.schedule.steps
            for run in all_runs
        ]
        logs = "".join(service.log.read_text() for service in self._services.values())
        return {
            "acknowledged": sent.total(),
            "lost": (sent - stored).total(),
            "doubled": (stored - sent).total(),
            "misattributed": self._misattributed,
            "runs": len(all_runs),
            "finished_on_budget": sum(on_budget),
            "passwords_logged": logs.count(self._server.password) if self._server else 0,
        }


def run_fault_scenario(
    database: str, seed: int, faults: int, labels: int, logs: Path, disk: Path | None = None
) -> dict[str, Any]:
    with ExitStack() as stack:
        server = (
            stack.enter_context(PostgresServer(disk, durable=True))
            if database == "postgresql"
            else None
        )
        file = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=disk)), "rlhf.db")
        db = stack.enter_context(
            Database(server.create_database(empty=True) if server else file, create=True)
        )
        return FaultScenario(db, logs, server, disk, seed).run(faults, labels)
