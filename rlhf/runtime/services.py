"""What people need beside the trainer: a web server, the workers that render, and a link."""

import logging
import os
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict

from rich.console import Console

from rlhf.core.address import Address
from rlhf.core.errors import UserError
from rlhf.runtime.artifact_worker import start_artifact_worker
from rlhf.runtime.process import ManagedProcess
from rlhf.storage.database import Database
from rlhf.storage.repositories import artifacts, jobs, links, raters, runs
from rlhf.storage.services.run_lock import RunLock

_POLL_SECONDS = 3  # a page polls every two


class WebServices:
    """Unless `has_raters`, they are only the dashboard, and their failure stops nothing.

    Unless `starts_processes`, they are left to `rlhf serve` and `rlhf worker`.
    """

    def __init__(
        self, address: Address, opens_browser: bool, has_raters: bool, starts_processes: bool
    ) -> None:
        self.address, self._opens_browser = address, opens_browser
        self.has_raters, self.starts_processes = has_raters, starts_processes
        self._required: list[ManagedProcess] = []
        self._optional: list[ManagedProcess] = []
        self._polled_at, self._jobs_stalled = time.monotonic(), False

    @contextmanager
    def start_services(self, lock: RunLock, console: Console) -> Iterator[None]:
        self._lock = lock
        with lock.write() as tx:
            jobs.release_jobs(tx, lock.run_id)  # the last trainer's worker died with it
            runs.update_run(tx, lock.run_id, address=asdict(self.address))
            if self.has_raters:
                secret = links.create_link(tx, raters.get_or_create_researcher(tx, lock.run_id))
            else:
                secret = links.create_master_secret(tx, runs.get_run(tx, lock.run_id).uid)
        if not self.starts_processes:
            announce_link(
                "With `rlhf serve` running, open", self.address, secret, console.print, False
            )
            yield
            return
        with ExitStack() as stack:
            server = stack.enter_context(start_web_server(lock.db, self.address))
            if self.has_raters:
                target = "rlhf.runtime.render_worker:serve_one_run"
                worker = ManagedProcess("worker", target, lock.db.location, run_id=lock.run_id)
                self._required = [server, stack.enter_context(worker)]
                for process in self._required:
                    process.wait_until_ready()
                announce_link(
                    "Compare clips at", self.address, secret, console.print, self._opens_browser
                )
            else:
                self._optional = [server]
                with suppress(UserError):  # `check_processes` reports it
                    server.wait_until_ready()
                announce_link("Watch it at", self.address, secret, console.print, False)
            self._optional.append(stack.enter_context(start_artifact_worker(lock.db)))
            yield

    def wait_for_last_poll(self) -> None:
        """Let an open dashboard see that the run has finished."""
        with self._lock.db.read() as tx:
            is_watched = artifacts.list_artifacts(tx, self._lock.run_id, "episode")
        time.sleep(_POLL_SECONDS if is_watched else 0)

    def check_processes(self) -> None:
        """Restart a required process that was killed, and raise `UserError` for one that failed."""
        if not self.starts_processes and time.monotonic() - self._polled_at > _POLL_SECONDS:
            self._check_for_stalled_jobs()
        for process in self._required:
            if process.was_killed:
                process.restart()
            process.raise_if_exited()
        for process in [*self._optional]:
            try:
                process.raise_if_exited()
            except UserError as error:
                self._optional.remove(process)
                logging.getLogger("rlhf").warning(f"{error} Training goes on.")
                self._store_warning(str(error))

    def _check_for_stalled_jobs(self) -> None:
        self._polled_at, were_stalled = time.monotonic(), self._jobs_stalled
        with self._lock.db.read() as tx:
            self._jobs_stalled = jobs.has_stalled_jobs(tx, self._lock.run_id)
        if self._jobs_stalled != were_stalled:
            message = "Clips are waiting to be rendered. Start an `rlhf worker`, or one more."
            if self._jobs_stalled:
                logging.getLogger("rlhf").warning(message)
            self._store_warning(message if self._jobs_stalled else "")

    def _store_warning(self, message: str) -> None:
        with self._lock.write() as tx:
            runs.update_run(tx, self._lock.run_id, warning_message=message)


def start_web_server(db: Database, address: Address) -> ManagedProcess:
    target = "rlhf.runtime.web_server:serve_for_trainer"
    return ManagedProcess("web server", target, db.location, address=asdict(address))


def announce_link(
    prefix: str, address: Address, secret: str, show: Callable[[str], None], opens_browser: bool
) -> None:
    show(f"{prefix} {(url := address.make_entry_url(secret))}")
    if not address.is_loopback:
        show("That link is the researcher's. `rlhf raters add` makes links for other people.")
    if not (address.is_loopback or address.is_https):
        logging.getLogger("rlhf").warning(
            "Links cross the network unencrypted. Outside a network that you trust, use a TLS "
            "proxy and --public-url."
        )
    if opens_browser:
        threading.Thread(target=_open_browser, args=[url], daemon=True).start()


def _open_browser(url: str) -> None:
    with suppress(webbrowser.Error):  # the link is printed anyway
        if type(webbrowser.get()) is not webbrowser.GenericBrowser or "BROWSER" in os.environ:
            webbrowser.open(url)  # a text browser would take over the terminal and play nothing
