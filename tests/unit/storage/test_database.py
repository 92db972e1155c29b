import resource
from pathlib import Path

import pytest
import sqlalchemy as sa

from rlhf import UserError
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.errors import DiskFullError
from rlhf.storage.repositories import metrics
from rlhf.storage.services.run_lock import RunLock
from tests.support.flask_client import open_page
from tests.support.sqlite import execute_sql


def assert_rejected_unchanged(message):
    before = Path("rlhf.db").read_bytes()
    with pytest.raises(UserError, match=message):
        Database(create=True)
    assert Path("rlhf.db").read_bytes() == before


def test_newer_schema_is_rejected(db):
    execute_sql("UPDATE rlhf_version SET version_num = '9999'")
    assert_rejected_unchanged("newer release")


def test_foreign_database_is_rejected():
    execute_sql("CREATE TABLE notes (text)")
    assert_rejected_unchanged("another program")


def test_non_database_file_is_rejected():
    Path("rlhf.db").write_text("my notes " * 100)
    assert_rejected_unchanged("not a database")


@pytest.mark.parametrize("location", ["missing/x.db", ":memory:", "sqlite://", "what://x", "."])
def test_invalid_location_is_rejected(location):
    with pytest.raises(UserError, match="database"):
        Database(location, create=True)


def test_location_can_be_path_url_or_environment_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("RLHF_DB", "from env.db")
    for location in None, "50% of? #é.db", "sqlite:///url.db":
        with Database(location, create=True):
            pass
    assert {path.name for path in tmp_path.iterdir()} == {"from env.db", "50% of? #é.db", "url.db"}


@pytest.mark.usefixtures("each_database")
def test_foreign_key_violation_rolls_back_transaction(stored):
    with pytest.raises(sa.exc.IntegrityError), stored.db.write() as tx:
        metrics.add_metrics(tx, stored.run.id, 1, {})
        metrics.add_metrics(tx, 999, 1, {})
    assert stored.list_rows(schema.metrics) == []


def test_full_disk_returns_503_and_retry_succeeds(stored):
    stored.add_pairs(1)
    page, lock = open_page(stored), RunLock(stored.db, stored.run.id)
    body = {
        "pair": page.get_state()["pairs"][0]["id"],
        "attempt": 0,
        "answer": "left",
        "seconds": 1,
    }
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        with pytest.raises(DiskFullError, match="disk is full"):
            lock.release("failed")
        response = page.post("answer", **body)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert response.status_code == 503 and "rlhf.db" not in response.text
    assert page.post("answer", **body).json["labels"] == 1
    RunLock(stored.db, stored.run.id)  # though the run still names this process


def test_fullfsync_is_enabled(db):
    with db.read() as tx:
        assert tx.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
