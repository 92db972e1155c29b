"""Serving the pages: for one trainer, or for every run with no trainer."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from rlhf.core.address import Address, find_free_address
from rlhf.core.process import HEARTBEAT_TIMEOUT_SECONDS
from rlhf.core.runtime_options import RuntimeOptions
from rlhf.labeling_ui import server
from rlhf.runtime.artifact_worker import supervise_artifact_worker
from rlhf.runtime.services import announce_link
from rlhf.storage.database import Database, retry_on_unavailable
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.location import Location
from rlhf.storage.repositories import links, raters, runs


def serve_for_trainer(db_location: str, ready: Callable[[], None], address: dict[str, Any]) -> None:
    server.serve(retry_on_unavailable(partial(Database, db_location)), Address(**address), ready)


def serve_all_runs(db: Location, options: RuntimeOptions) -> None:
    with Database.open_for_service(db) as database:
        with database.write() as tx:
            idle = [run for run in runs.list_runs(tx) if not run.trainer]
            studies = [run for run in idle if raters.has_guests(tx, run)]
            # Where the latest study's links point, so that they go on working.
            previous = studies[-1].address if studies else None
            address = find_free_address(
                options.host, options.port, options.public_url, previous, links.get_server_port(tx)
            )
            links.set_server_port(tx, address.port)
            for run in idle:
                if (
                    options.host
                    or options.public_url
                    or options.port is not None
                    or run not in studies
                ):
                    runs.update_run(tx, run.id, address=asdict(address))
            secret = links.create_master_secret(tx)
        threading.Thread(target=_refresh_secret, args=[database, secret], daemon=True).start()
        if options.helpers:
            threading.Thread(target=supervise_artifact_worker, args=[database], daemon=True).start()
        show = partial(print, flush=True)
        server.serve(
            database,
            address,
            partial(announce_link, "Your runs are at", address, secret, show, options.browser),
        )


def _refresh_secret(db: Database, secret: str) -> None:
    """Otherwise a server that starts on another machine would delete it as a dead server's."""
    while True:
        time.sleep(HEARTBEAT_TIMEOUT_SECONDS / 3)
        with suppress(DatabaseUnavailableError), db.write(links.NO_RUN_ID) as tx:
            links.refresh_master_secret(tx, secret)
