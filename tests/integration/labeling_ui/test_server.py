"""The real server, behind a proxy and under a limit on open files."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urljoin

import pytest

from rlhf.core.address import find_free_address
from tests.integration.labeling_ui.threaded_server import serve_in_thread
from tests.support.polling import wait_until

PUBLIC_URL = "https://example.org/rlhf"
SERVER_PROGRAM = """
import json, resource, sys
from rlhf.core.address import Address
from rlhf.labeling_ui.server import serve
from rlhf.storage.database import Database

address, file_limits = json.loads(sys.argv[1])
resource.setrlimit(resource.RLIMIT_NOFILE, file_limits)
serve(Database(), Address(**address), lambda: print("ready", flush=True))
"""


@contextmanager
def serve_in_subprocess(file_limits):
    address = find_free_address(None, 0, None)
    command = [sys.executable, "-c", SERVER_PROGRAM, json.dumps([asdict(address), file_limits])]
    with (
        Path("server.log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            assert process.stdout.readline() == b"ready\n"
            yield address
        finally:
            process.kill()


def open_connection(address):
    return closing(HTTPConnection(address.host, address.port, timeout=120))


def send_request(address, path, host):
    with open_connection(address) as connection:
        connection.request("GET", path, headers={"Host": host})
        return connection.getresponse()


def test_redirects_keep_the_public_scheme_and_host(stored):
    expected_paths = {
        "": "/",
        "/": "/runs/",
        "/runs?axis=labels": "/runs/?axis=labels",
        f"/runs/{stored.run.uid}": f"/runs/{stored.run.uid}/",
        f"/enter/{stored.secret}": f"/runs/{stored.run.uid}/raters/{stored.rater.uid}/",
    }
    with serve_in_thread(stored.db, PUBLIC_URL) as address:
        for host in "example.org", "127.0.0.1:8642":
            for path, expected in expected_paths.items():
                location = send_request(address, "/rlhf" + path, host).headers["Location"]
                assert urljoin(PUBLIC_URL, location) == PUBLIC_URL + expected


def test_only_health_check_accepts_any_host_header(stored):
    expected = {"/health": 204, "/rlhf/health": 204}
    expected |= dict.fromkeys(["/rlhf", "/rlhf/", "/static/style.css", "/missing"], 400)
    expected[f"/rlhf/enter/{stored.secret}"] = 400
    with serve_in_thread(stored.db, PUBLIC_URL) as address:
        for host in "proxy.test:8642", "rlhf_backend":
            assert {path: send_request(address, path, host).status for path in expected} == expected


@pytest.mark.parametrize("hard_limit", [1024, 256])
def test_270_connections_are_served_under_a_soft_limit_of_256_files(stored, hard_limit):
    with serve_in_subprocess(file_limits=(256, hard_limit)) as address, ExitStack() as stack:
        connections = [stack.enter_context(open_connection(address)) for _ in range(270)]
        for connection in connections:
            connection.request("GET", "/static/icon.svg")
        if hard_limit == 256:
            wait_until(
                lambda: re.search("connection limit|Too many", Path("server.log").read_text())
            )
        for connection in connections:
            response = connection.getresponse()
            assert response.status == 200 and response.read().startswith(b"<svg")
            if hard_limit == 256:  # they cannot all be open at once, so the rest wait for this
                connection.close()
    assert "Too many open files" not in Path("server.log").read_text()
