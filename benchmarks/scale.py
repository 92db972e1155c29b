"""The cost of more workers, a larger run and more raters.

python -m benchmarks.scale workers   a sweep on one Dask worker, on two, and with one of two killed
python -m benchmarks.scale size      memory and time per step, at 7,000 labels and 10M steps
python -m benchmarks.scale pair      bytes and CPU time for each pair that is rated, on PostgreSQL
python -m benchmarks.scale backup    how long answers take while a large database is copied
"""

import json
import os
import re
import time
from functools import partial
from typing import Any, cast

import numpy as np
import psutil
import sqlalchemy as sa
import typer

from benchmarks.results import Results
from benchmarks.study import create_run_with_pairs
from rlhf.core.address import Address, find_free_address
from rlhf.storage.database import Database
from rlhf.storage.repositories import links, raters, runs
from tests.support.http_client import HttpClient, retry_request
from tests.support.polling import wait_until
from tests.support.postgres import PostgresServer
from tests.support.services import Service, Services

RESULTS = Results("scale")
_SWEEP = 'task = "cheetah"\nseed = {}\nrater = "oracle"\nlabels = 200\nsteps = 300000\n'
_WARMUP_PAIRS, _PAIRS = 20, 100

app = typer.Typer(help=__doc__)


@app.command("workers")
def measure_worker_scaling() -> None:
    cores = sorted(os.sched_getaffinity(0))
    for count, killed in (1, False), (2, False), (2, True):
        if RESULTS.has_case(case := {"part": "workers", "workers": count, "killed": killed}):
            continue
        directory = RESULTS.create_case_directory(case)
        (file := directory / "sweep.toml").write_text(_SWEEP.format([*range(2 if killed else 8)]))
        with PostgresServer() as server, Database(server.create_database()) as db:
            with Services(directory, db.location) as services:
                scheduler = services.start_dask_scheduler()
                for core in cores[:count]:
                    worker = services.start_dask_worker(f"worker{core}", scheduler)
                    worker.process.cpu_affinity([core])
                    wait_until(partial(_is_registered, worker))
                start_time = time.monotonic()
                sweep = services.start_rlhf("sweep", "sweep", file, "--scheduler", scheduler)
                if killed:
                    wait_until(partial(_have_two_runs_progressed, db))
                    worker.kill()
                code, seconds = sweep.process.wait(), round(time.monotonic() - start_time, 1)
            finished = sum(run.status == "finished" for run in _list_runs(db))
        RESULTS.add_row(case, {"seconds": seconds, "exit": code, "finished": finished})


@app.command("size")
def measure_large_run(labels: int = 7000, steps: int = 10_000_000) -> None:
    if RESULTS.has_case(case := {"part": "size", "labels": labels, "steps": steps}):
        return
    directory = RESULTS.create_case_directory(case)
    deciles: list[tuple[float, int]] = []
    path = directory / "rlhf.db"
    with Database(path, create=True) as db, Services(directory, str(path)) as services:
        options = "--rater=oracle", "--seed=2", "--threads=1", "--labels", labels, "--steps", steps
        trainer, previous_steps, cpu = (
            services.start_rlhf("trainer", "train", "cheetah", *options),
            0,
            0.0,
        )
        while trainer.poll() is None:
            current_steps = sum(run.steps for run in _list_runs(db))
            if current_steps >= min(0.1 * (len(deciles) + 1), 0.99) * steps and len(deciles) < 10:
                cpu_seconds, memory = trainer.get_cpu_seconds(), trainer.process.memory_info().rss
                deciles.append(
                    (
                        round(1e6 * (cpu_seconds - cpu) / (current_steps - previous_steps), 1),
                        round(memory / 1e6),
                    )
                )
                previous_steps, cpu = current_steps, cpu_seconds
            time.sleep(0.5)
        assert trainer.poll() == 0
    measurements = dict(
        zip(["cpu_us_per_step", "memory_mb"], zip(*deciles, strict=True), strict=True)
    )
    RESULTS.add_row(case, measurements | {"database_mb": round(path.stat().st_size / 1e6)})


@app.command("pair")
def measure_pair_cost() -> None:
    for task in "walker", "pong":
        if RESULTS.has_case(case := {"part": "pair", "task": task}):
            continue
        with (
            PostgresServer() as server,
            Database(server.create_database()) as db,
            Services(RESULTS.create_case_directory(case), db.location) as services,
        ):
            RESULTS.add_row(case, _rate_pairs(task, server, db, services))


def _rate_pairs(
    task: str, server: PostgresServer, db: Database, services: Services
) -> dict[str, Any]:
    """Make a page's requests per pair: two videos, a poll and the answer. No training runs."""
    port = f"--port={find_free_address(None, 0, None).port}"
    services.start_rlhf("web", "serve", "--no-browser", "--no-helpers", port)
    services.start_rlhf("worker", "worker")
    services.start_rlhf(
        "trainer", "train", task, "--no-helpers", port, "--warmup=1", "--labels=1000"
    )
    client, sent_bytes, write_seconds = _connect_client(services["trainer"]), 0, 0.0

    def read_totals() -> dict[str, float]:
        with db.read() as tx:
            stored_bytes = tx.scalar(sa.text("SELECT pg_database_size(current_database())"))
        postmaster = psutil.Process(server.process.pid)
        backend_cpu_seconds = sum(
            sum(p.cpu_times()[:4]) for p in [postmaster, *postmaster.children()]
        )
        cpu = {f"{name}_ms": 1000 * service.get_cpu_seconds() for name, service in services.items()}
        sizes = {"stored_kb": stored_bytes / 1000, "sent_kb": sent_bytes / 1000}
        return (
            cpu
            | sizes
            | {"database_ms": 1000 * backend_cpu_seconds, "write_calls_ms": 1000 * write_seconds}
        )

    leased_pairs: list[dict[str, Any]] = []
    for number in range(_WARMUP_PAIRS + _PAIRS):
        if number == _WARMUP_PAIRS:
            before = read_totals()
        while not leased_pairs:
            time.sleep(1)
            leased_pairs = client.post("state")["pairs"]
        sent_bytes += sum(len(client.get(leased_pairs[0][side])) for side in ("left", "right"))
        start_time = time.monotonic()
        replies = client.post("state"), client.submit_answer(leased_pairs[0], "left", 4)
        write_seconds += time.monotonic() - start_time
        sent_bytes, leased_pairs = sent_bytes + len(json.dumps(replies)), replies[1]["pairs"]
    return {
        name: round((total - before[name]) / _PAIRS, 1) for name, total in read_totals().items()
    }


@app.command("backup")
def measure_backup_latency(pairs: int = 7000) -> None:
    if RESULTS.has_case(case := {"part": "backup", "pairs": pairs}):
        return
    directory, latencies = RESULTS.create_case_directory(case), []
    path = directory / "rlhf.db"
    with Database(path, create=True) as db, Services(directory, str(path)) as services:
        create_run_with_pairs(db, pairs)
        port = find_free_address(None, 0, None).port
        services.start_rlhf("web", "serve", "--no-browser", "--port", port)
        with db.write() as tx:
            link = Address(port=port).make_entry_url(
                links.create_link(tx, raters.get_or_create_researcher(tx, 1))
            )
        client = retry_request(lambda: HttpClient(link))
        state, start_time = client.post("state"), time.monotonic()
        backup_process = services.start_rlhf("backup", "backup", directory / "copy.db")
        while backup_process.poll() is None:
            request_time = time.monotonic()
            state = client.submit_answer(state["pairs"][0], "left", 4)
            latencies.append(1000 * (time.monotonic() - request_time))
            time.sleep(0.1)
        assert backup_process.poll() == 0
    median, longest = np.percentile(latencies, [50, 100]).round().tolist()
    measurements: dict[str, float] = {
        "megabytes": round(path.stat().st_size / 1e6),
        "answers": len(latencies),
    }
    measurements |= {"seconds": round(time.monotonic() - start_time, 1)}
    RESULTS.add_row(case, measurements | {"median_ms": median, "longest_ms": longest})
    for database_path in directory.glob("*.db"):
        database_path.unlink()


def _is_registered(worker: Service) -> bool:
    return "Registered to" in worker.log.read_text()


def _have_two_runs_progressed(db: Database) -> bool:
    return sum(run.steps > 100_000 for run in _list_runs(db)) == 2


def _connect_client(service: Service) -> HttpClient:
    link = wait_until(lambda: re.search(r"(http\S+)\n", service.log.read_text()))[1]
    return cast(HttpClient, retry_request(lambda: HttpClient(link)))


def _list_runs(db: Database) -> list[runs.Run]:
    with db.read() as tx:
        return runs.list_runs(tx)


if __name__ == "__main__":
    app()
