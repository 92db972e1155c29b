"""Supervising a run until it ends or stops, with its signals, heartbeats and services."""

import logging
import shlex
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict

from rich.console import Console

from rlhf.core.address import Address
from rlhf.core.interrupts import defer_signals
from rlhf.core.text import escape_unencodable_output
from rlhf.runtime.run_log import record_run_log
from rlhf.runtime.services import WebServices
from rlhf.storage.database import retry_on_unavailable
from rlhf.storage.errors import DatabaseUnavailableError, DiskFullError, RunDeletedError
from rlhf.storage.repositories import runs
from rlhf.storage.services.run_lock import RunLock, RunLockLostError

_OUTAGE_TIMEOUT_SECONDS = 300

# Takes the console, and a function that raises if the run must stop.
TrainFunction = Callable[[Console, Callable[[], None]], None]


def supervise_run(
    lock: RunLock,
    train: TrainFunction,
    services: WebServices | None,
    warning_message: str,
    db_flags: list[str],
) -> None:
    """Call `train` until the run is finished, and release `lock` with the resulting status."""
    console, run, failure = make_console(), _read_run(lock), ""
    run_arguments = shlex.join([run.name, *db_flags])
    next_step = (
        "Score it with: rlhf eval"
        if run.has_agent
        else "Use it with: rlhf train TASK --reward-from"
    )
    resume_hint = " ".join(
        ["Continue with: rlhf resume", run_arguments, *_format_service_flags(services)]
    )
    try:
        with defer_signals() as stop, lock.send_heartbeats(), ExitStack() as stack:
            stack.enter_context(record_run_log(lock))

            def check_for_stop() -> None:
                if stop.is_set():
                    raise KeyboardInterrupt
                if lock.is_lost:
                    raise RunLockLostError
                if services:
                    services.check_processes()

            def probe_database() -> None:
                check_for_stop()
                with lock.write():
                    pass

            console.print(f"Run {run.name}: {run.goal}")
            if warning_message:
                logging.getLogger("rlhf").warning(warning_message)
            if services:
                stack.enter_context(services.start_services(lock, console))
            else:
                console.print(f"Watch it with: {shlex.join(['rlhf', 'serve', *db_flags])}")
            while True:
                try:
                    if _read_run(lock).status != "finished":
                        train(console, check_for_stop)
                        console.print(f"Finished. {next_step} {run_arguments}")
                    if services:
                        _wait_for_viewers(lock, services, console, check_for_stop)
                    if _read_run(lock).status == "finished":
                        break
                except DiskFullError:  # that needs a person, unlike a server that is restarting
                    raise
                except DatabaseUnavailableError as error:
                    logging.getLogger("rlhf").warning(
                        f"{error} Waiting, to go on from the last checkpoint."
                    )
                    time.sleep(1)
                    retry_on_unavailable(probe_database, _OUTAGE_TIMEOUT_SECONDS)
    except KeyboardInterrupt:
        if _read_run(lock).status != "finished":
            console.print(f"Stopped and saved. {resume_hint}")
            raise
    except (RunLockLostError, RunDeletedError):
        raise
    except Exception as error:
        failure = str(error) or repr(error)
        console.print(f"Stopped by an error; every answer is saved. {resume_hint}")
        raise
    finally:
        # Without a release, the run shows as interrupted.
        with suppress(RunLockLostError, RunDeletedError, DatabaseUnavailableError):
            is_finished = _read_run(lock).status == "finished"
            lock.release("finished" if is_finished else "failed" if failure else "stopped", failure)


def make_console() -> Console:
    escape_unencodable_output()
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def _format_service_flags(services: WebServices | None) -> list[str]:
    """Return the flags for the same address, so that a page left open finds the run again."""
    if not (services and services.has_raters):
        return []
    changed = asdict(services.address).items() - asdict(Address()).items()
    flags = [f"--{key.replace('_', '-')} {shlex.quote(str(v))}" for key, v in sorted(changed)]
    return flags if services.starts_processes else [*flags, "--no-helpers"]


def _wait_for_viewers(
    lock: RunLock, services: WebServices, console: Console, check_for_stop: Callable[[], None]
) -> None:
    """Keep the result page up until the person asks to teach more, or is done."""
    if not services.has_raters:
        return services.wait_for_last_poll()
    console.print("The page shows the result, and can teach more. Ctrl-C ends it.")
    while (run := _read_run(lock)).status == "finished" and not run.dismissed:
        check_for_stop()
        time.sleep(0.2)


def _read_run(lock: RunLock) -> runs.Run:
    with lock.db.read() as tx:
        return runs.get_run(tx, lock.run_id)
