import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from rlhf.storage.database import Database
from tests.support.paths import RELEASED


def read_files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_file_is_copied_once_before_upgrade():
    def dump_database(path):
        with closing(sqlite3.connect(path)) as connection:
            return list(connection.iterdump())

    shutil.copy(old := RELEASED / "0001.sqlite", "rlhf.db")
    for _ in range(2):
        with Database():
            assert {path.name for path in Path().iterdir()} == {
                "rlhf.db",
                "rlhf.db.schema-0001.bak",
            }
    assert (
        dump_database("rlhf.db.schema-0001.bak") == dump_database(old) != dump_database("rlhf.db")
    )


def test_upgrade_copy_is_readable_and_never_modified(run_json, run_cli):
    shutil.copy(RELEASED / "0005.sqlite", name := "rlhf.db.schema-0005.bak")
    files = read_files()
    assert run_json("runs", "--db", name)[0]["labels"] == 2
    assert "upgrade copy" in run_cli("raters", "add", "run", "--db", name)[2]
    assert read_files() == files


def test_upgrade_keeps_existing_upgrade_copy(run_json):
    shutil.copy(RELEASED / "0005.sqlite", "rlhf.db")
    Path("rlhf.db.schema-0005.bak").write_text("other data")
    run_json("runs")
    assert Path("rlhf.db.schema-0005.bak").read_text() == "other data"
    assert run_json("runs", "--db=rlhf.db.schema-0005.2.bak")[0]["name"] == "run"
