"""`rlhf.sweep`: matching a sweep's runs with stored runs, and executing the unfinished ones."""

import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from rlhf.config.tasks import read_task_file
from rlhf.core.errors import UserError
from rlhf.core.settings import Settings
from rlhf.core.text import escape_unencodable_output
from rlhf.evaluation.summaries import RunSummary, summarize_run
from rlhf.experiments import process_pool
from rlhf.experiments.executors import ClusterExecutor, LocalExecutor
from rlhf.experiments.grid import RunSpec, expand_sweep_file, extend_key, get_run_key
from rlhf.storage.database import Database, retry_on_unavailable
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.location import Location
from rlhf.storage.repositories import runs
from rlhf.training.run_inputs import read_inputs

_STOP_TIMEOUT_SECONDS = 20
_STOP_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class SweepResult(RunSummary):
    """A run's summary. `error` is empty unless the run failed."""

    error: str = ""


def sweep(
    *files: str | Path, db: Location = None, scheduler: str | None = None
) -> list[SweepResult]:
    """Train every combination of the options in the TOML `files`, and return a result for each.

    Finished runs are skipped, and the others are started or resumed. A failed run stops no other.
    `scheduler` is a Dask scheduler's address; by default, runs share this machine's cores.

    Raises `UserError` for an invalid file, and `KeyboardInterrupt` after saving on Ctrl-C.
    """
    escape_unencodable_output()
    specs_by_key = {
        get_run_key(spec.name): spec for file in files for spec in expand_sweep_file(Path(file))
    }
    with Database(db, create=True) as database:
        with database.read() as tx:
            runs_by_key = {get_run_key(run.name): run for run in runs.list_runs(tx)}
        matches = [_match_stored_run(database, spec, runs_by_key) for spec in specs_by_key.values()]
        specs = [spec for spec, _ in matches]
        pending = [spec for spec, is_finished in matches if not is_finished]
        finished_count = len(specs) - len(pending)
        print(f"Runs: {len(specs):,}, of which finished: {finished_count:,}.", flush=True)
        errors = _execute_runs(database, pending, scheduler) if pending else {}
        summaries = retry_on_unavailable(partial(_read_summaries, database))
    return [
        SweepResult(**asdict(summaries[name]), error=errors.get(name, ""))
        if name in summaries
        else SweepResult(name, options["task"], "failed", 0, 0, errors[name])
        for name, options in specs
    ]


def _match_stored_run(
    db: Database, spec: RunSpec, runs_by_key: dict[str, runs.Run]
) -> tuple[RunSpec, bool]:
    """Return `spec` under the name of its stored run, if any, and whether that run is finished.

    If an input file or the source run has changed, `spec` is another run, whose key includes them.
    """
    if not (run := runs_by_key.get(get_run_key(spec.name))):
        return spec, False
    try:
        task_source = read_task_file(spec.options["task"])
        with db.read() as tx:
            inputs = read_inputs(tx, task_source, spec.options)
    except UserError:  # the run's job raises and reports the same error
        return spec._replace(name=run.name), False
    if inputs.find_difference(run):
        spec = extend_key(spec, [inputs.task_source, inputs.source_run], inputs.input_digest)
        if not (run := runs_by_key.get(get_run_key(spec.name))):
            return spec, False
    is_finished = run.status == "finished" and not inputs.find_difference(run)
    return spec._replace(name=run.name), is_finished


def _execute_runs(db: Database, specs: list[RunSpec], scheduler: str | None) -> dict[str, str]:
    """Return each run's error message by name, which is "" on success."""
    core_count, max_threads = Settings().core_count, max(1, *map(_get_thread_count, specs))
    worker_count = min(len(specs), max(1, core_count // max_threads))
    default_threads = {"threads": 1 if scheduler else core_count // worker_count}
    sweep_id, errors = uuid.uuid4().hex, {}
    jobs = {
        spec.name: partial(
            process_pool.execute_run,
            sweep_id,
            SecretStr(db.location),  # Dask logs a task's arguments
            spec if _get_thread_count(spec) else RunSpec(spec.name, spec.options | default_threads),
            str(Path.cwd()),
        )
        for spec in specs
    }

    def record_completion(name: str, error: str) -> None:
        errors[name], status = error, f"failed: {error}" if error else "finished"
        print(f"{len(errors):,}/{len(specs):,} {name} {status}", flush=True)

    executor = ClusterExecutor(scheduler) if scheduler else LocalExecutor(worker_count)
    try:
        executor.run_jobs(jobs, record_completion)
    except KeyboardInterrupt:
        _stop_runs(db, {*jobs})
        print("Stopped and saved. Run the same command to resume.")
        raise
    finally:
        executor.close(partial(process_pool.close_pool, sweep_id))
    return errors


def _get_thread_count(spec: RunSpec) -> int:
    """Return the run's `threads` option, or 0 if it is absent or invalid."""
    threads = spec.options.get("threads")
    return threads if isinstance(threads, int) else 0


def _stop_runs(db: Database, names: set[str]) -> None:
    """Request a stop through the database, which reaches remote trainers, and wait for it."""
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    with suppress(DatabaseUnavailableError):
        while time.monotonic() < deadline:
            with db.write() as tx:
                active = [run for run in runs.list_runs(tx) if run.trainer and run.name in names]
                for run in active:
                    runs.update_run(tx, run.id, control_request="stop")
            if not active:
                return
            time.sleep(_STOP_POLL_SECONDS)


def _read_summaries(db: Database) -> dict[str, RunSummary]:
    with db.read() as tx:
        return {run.name: summarize_run(tx, run) for run in runs.list_runs(tx)}
