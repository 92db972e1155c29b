"""The latency of each command, call and page, on a small run and on one of 50,000 judgments.

python -m benchmarks.latency
"""

import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import rlhf
from benchmarks.dashboard import create_large_run
from benchmarks.results import Results
from rlhf.core.address import Address
from rlhf.labeling_ui.app import create_app
from rlhf.storage.database import Database
from rlhf.storage.repositories import links, runs
from tests.support.processes import rlhf_command

RESULTS = Results("waits")
Operations = Iterator[tuple[str, Callable[[], object]]]

_COMMANDS = [
    "--help",
    "tasks",
    "doctor --db run.db",
    "runs --db run.db",
    "raters add RUN --db run.db",
    "raters list RUN --db run.db",
    "study show RUN --db run.db",
    "eval RUN --db run.db",
    "video RUN run.mp4 --db run.db",
    "report --db run.db",
    "export RUN exported --db run.db",
    "import exported --db imported.db",
    "backup copy.db --db run.db",
    "delete RUN --yes --db copy.db",
]
_PAGES = ["", "charts", "reward", "reward/charts", "study", "marks"]


def _list_commands(run: runs.Run, db: Path) -> Operations:
    for line in _COMMANDS:
        command = rlhf_command(*line.replace("RUN", run.name).split())
        name = "rlhf " + line.partition(" RUN")[0].partition(" --db")[0]
        yield name, partial(subprocess.check_output, command, cwd=db.parent)


def _list_calls(run: runs.Run, db: Path) -> Operations:
    """These are timed with torch already imported."""
    for call in rlhf.load_policy, rlhf.load_reward, rlhf.evaluate:
        yield call.__name__, partial(call, run.name, db)


def _list_pages(run: runs.Run, db: Path) -> Operations:
    """These time only the server's response to a first request."""
    with Database(db) as database:
        with database.write() as tx:
            secret = links.create_master_secret(tx, run.uid)
        client = create_app(database, Address()).test_client()
        client.get(f"/enter/{secret}")

        def request_page(path: str) -> None:
            if (status := client.get(path).status_code) != 200:
                raise RuntimeError(f"{path} gave {status}")

        yield "/runs/", partial(request_page, "/runs/")
        for page in _PAGES:
            yield f"/runs/RUN/{page}", partial(request_page, f"/runs/{run.uid}/{page}")


def run_case(case: dict[str, str]) -> None:
    db, seconds = RESULTS.create_case_directory(case).absolute() / "run.db", {}
    if case["size"] == "large":
        create_large_run(db)
    else:
        rlhf.train("cheetah", rater="mistaken", labels=175, steps=100_000, db=db)
    with Database(db) as database, database.read() as tx:
        run = runs.get_run(tx, 1)
    for list_operations in _list_commands, _list_calls, _list_pages:
        for name, operation in list_operations(run, db):
            start_time = time.perf_counter()
            operation()
            seconds[name] = round(time.perf_counter() - start_time, 2)
    RESULTS.add_row(case, seconds)


if __name__ == "__main__":
    for size in "small", "large":
        if not RESULTS.has_case({"size": size}):
            run_case({"size": size})
