import compileall
import gc
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from rlhf.cli import main
from rlhf.core.settings import Settings
from rlhf.runtime.garbage_collection import raise_collection_threshold
from rlhf.storage.database import Database
from tests.support.paths import ROOT
from tests.support.postgres import PostgresServer
from tests.support.processes import Command
from tests.support.stored_run import StoredRun

# Before torch loads. Idle threads would otherwise spin on the other test workers' cores.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE", OPENBLAS_NUM_THREADS="1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

DISABLED_CHROMIUM_FEATURES = [
    # Each new context would load the address bar's popups, which are web pages.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup"),
    # The flag replaces Playwright's own. These keep navigation and network use as it sets them.
    *("AimEnabled", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades", "MediaRouter"),
    *("NetworkTimeServiceQuerying", "OptimizationHints", "PaintHolding", "PreconnectToSearch"),
]


def pytest_configure():
    raise_collection_threshold()
    # Under PYTHONDONTWRITEBYTECODE, every subprocess would otherwise compile the source again.
    for package in "rlhf", "envs", "labeling_ui", "storage":
        compileall.compile_dir(ROOT / package, quiet=2)


def pytest_xdist_auto_num_workers():
    """Return one more than the core count, since many tests wait on a subprocess or a video."""
    return Settings().core_count + 1


def pytest_collection_modifyitems(items):
    """Start the longest file first, so that it does not finish after all the others."""
    items.sort(key=lambda item: item.path.name != "test_fault_injection.py")


def pytest_collection_finish():
    gc.freeze()  # excludes the imported libraries' objects from later collections


@pytest.fixture(autouse=True)
def isolate_test(tmp_path, monkeypatch):
    """Give each test its own working directory and ./rlhf.db, and no display."""
    monkeypatch.chdir(tmp_path)
    for name in "RLHF_DB", "MUJOCO_GL", "DISPLAY":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres, isolate_test, monkeypatch):
    monkeypatch.setenv("RLHF_DB", url := postgres.create_database())
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def each_database(request, isolate_test):
    if request.param == "postgresql":
        request.getfixturevalue("postgres_url")


@pytest.fixture
def read_database_bytes(db, request):
    """Return a function that reads all of the database's files."""

    def read_database_bytes():
        if db.is_file:
            return Path(db.name).read_bytes()
        return request.getfixturevalue("postgres").read_database_files(db.url.database)

    return read_database_bytes


@pytest.fixture
def db(request):
    if "each_database" in request.fixturenames:
        request.getfixturevalue("each_database")
    with Database(create=True) as database:
        yield database


@pytest.fixture
def stored(db):
    return StoredRun(db)


@pytest.fixture
def start_command():
    """Return a function that starts an `rlhf` command. Any left running is killed."""
    started = []

    def start_command(*arguments):
        started.append(Command(arguments, f"output-{len(started)}.txt"))
        return started[-1]

    yield start_command
    for command in started:
        if command.process.poll() is None:
            command.process.kill()
        command.process.wait()


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        flag = f"--disable-features={','.join(DISABLED_CHROMIUM_FEATURES)}"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[flag])


@pytest.fixture
def run_cli(capsys, monkeypatch):
    def run_cli(*arguments):
        """Return the exit code, standard output and standard error."""
        monkeypatch.setattr("sys.argv", ["rlhf", *arguments])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return run_cli


@pytest.fixture
def run_json(run_cli):
    def run_json(*arguments):
        code, output, errors = run_cli(*arguments, "--json")
        assert code == 0, errors
        return json.loads(output)

    return run_json
