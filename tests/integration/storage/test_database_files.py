"""The SQLite file: its permissions, commands that only read it, and corruption."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import rlhf
from tests.support.paths import RELEASED
from tests.support.released import restore_released_database
from tests.support.sqlite import execute_sql

PAGE_BYTES = 4096

TRAINED_RUNS = RELEASED / "0.7.0" / "runs.sqlite"


def read_files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def permissive_umask():
    previous = os.umask(0)
    yield
    os.umask(previous)


@pytest.fixture
def trained_database():
    restore_released_database("0.7.0/runs.sqlite")


@pytest.mark.usefixtures("permissive_umask")
def test_every_file_with_rater_data_is_owner_only(run_json):
    shutil.copy(RELEASED / "0005.sqlite", "rlhf.db")
    Path("rlhf.db").chmod(0o600)
    Path("existing").mkdir(0o700)
    run_json("backup", "copy.db")
    run_json("export", "run", "out")
    run_json("export", "run", "existing")
    run_json("import", "out", "--db=new.db")
    paths = list(Path().rglob("*"))
    assert {"rlhf.db.schema-0005.bak", "new.db", "judgments.csv"} <= {path.name for path in paths}
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("command", ["runs", "doctor", "report", "eval run", "raters list run"])
def test_read_only_command_leaves_empty_file_empty(run_cli, command):
    Path("empty.db").touch()
    run_cli(*command.split(), "--db=empty.db")
    assert read_files() == {"empty.db": b""}


@pytest.mark.usefixtures("trained_database")
@pytest.mark.parametrize("table", ["blobs", "checkpoints", "runs"])
def test_corrupt_page_is_reported_by_every_command(run_cli, table):
    with closing(sqlite3.connect("rlhf.db")) as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        (page_number,) = connection.execute(query, [table]).fetchone()
    with Path("rlhf.db").open("r+b") as file:
        file.seek((page_number - 1) * PAGE_BYTES)
        file.write(b"\xff" * PAGE_BYTES)
    for command in "eval robot", "export robot out", "backup copy.db", "doctor":
        code, output, errors = run_cli(*command.split())
        assert code == 1 and "rlhf.db is damaged" in output + errors, command
    assert not Path("out").exists() and not Path("copy.db").exists()


@pytest.mark.usefixtures("trained_database")
def test_corrupt_clip_is_reported_by_export_and_doctor(run_cli):
    clip = (RELEASED / "0.7.0/exports/robot/clips/c1.npz").read_bytes()
    with closing(sqlite3.connect("rlhf.db", isolation_level=None)) as connection:
        corrupted = clip[:100] + bytes([clip[100] ^ 1]) + clip[101:]
        connection.execute("UPDATE blobs SET data = ? WHERE data = ?", [corrupted, clip])
    for command in "export robot out", "doctor":
        code, output, errors = run_cli(*command.split())
        assert code == 1 and "fails its checksum" in output + errors, command


def test_old_sqlite_is_rejected_with_required_version(run_cli, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    errors = run_cli("train", "reacher", "--rater=oracle", "--labels=1", "--steps=1")[2]
    assert "3.35" in errors and "3.34.1" in errors and read_files() == {}


def test_export_to_symlink_loop_is_rejected(stored, run_cli):
    Path("loop").symlink_to("loop")
    assert "Cannot write loop" in run_cli("export", "run", "loop")[2]


def test_checkpoint_corrupted_before_upgrade_is_rejected():
    shutil.copy(TRAINED_RUNS, "rlhf.db")
    execute_sql("UPDATE checkpoints SET checksum = checksum + 1")
    with pytest.raises(rlhf.UserError, match="step 64 is damaged"):
        rlhf.load_policy("robot")
