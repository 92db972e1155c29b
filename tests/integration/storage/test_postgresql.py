"""Behaviour specific to PostgreSQL. Most other storage tests run on it too."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from rlhf import UserError
from rlhf.core.provenance import identify_labels
from rlhf.storage import migrations, postgresql
from rlhf.storage.database import Database
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.repositories import judgments, raters, runs
from rlhf.storage.services import erasure
from tests.support.flask_client import open_page
from tests.support.paths import RELEASED
from tests.support.polling import wait_until
from tests.support.queries import find_latest_checkpoint, query_run
from tests.support.released import assert_current_schema
from tests.support.stored_run import StoredRun

TRAINED_RUNS = RELEASED / "0.7.0" / "runs.sqlite"


@pytest.fixture
def empty_url(postgres, monkeypatch):
    monkeypatch.setenv("RLHF_DB", url := postgres.create_database(empty=True))
    return url


def test_concurrent_processes_initialize_empty_database(empty_url):
    code = "from rlhf.storage.database import Database; Database.open_for_service(None)"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]


@pytest.mark.usefixtures("postgres_url")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE rlhf_version SET version_num = '9999'", "newer release"),
        ("DROP TABLE rlhf_version", "another program"),
    ],
)
def test_newer_or_foreign_database_is_rejected(db, change, message):
    with db.write() as tx:
        tx.exec_driver_sql(change)
    with pytest.raises(UserError, match=message):
        Database()


@pytest.mark.parametrize(
    "url_template",
    [
        "postgresql://rlhf:s3cret@127.0.0.1:{port}/postgres",
        "postgres://rlhf@127.0.0.1:{port}/postgres?password=s3cret",
        "postgresql://rlhf:x@s3cret@127.0.0.1:{port}/postgres",
        "postgresql://rlhf:s3cret/postgres",
        "postgresql:/rlhf:s3cret@127.0.0.1:{port}/postgres",
        "postgresql//rlhf:s3cret@127.0.0.1:{port}/postgres",
        "postgresql://rlhf@127.0.0.1:{port}/postgres?PASSWORD=s3cret",
        "host=127.0.0.1 port={port} password=s3cret",
    ],
)
def test_password_never_appears_in_error(postgres, url_template):
    with pytest.raises(UserError, match="database") as error_info:
        Database(url_template.format(port=postgres.port), create=True)
    assert "s3cret" not in str(error_info.value)


@pytest.mark.usefixtures("postgres_url")
def test_suspended_writer_blocks_only_its_run_until_timeout(stored, monkeypatch):
    other = StoredRun(stored.db, "other")
    monkeypatch.setattr(
        postgresql, "_LOCK_RUN", sa.text(postgresql._LOCK_RUN.text.replace("20s", "1s"))
    )

    def write(run):
        with stored.db.write(run.id) as tx:
            runs.update_run(tx, run.id, activity="second writer")

    with (
        ThreadPoolExecutor() as pool,
        pytest.raises(DatabaseUnavailableError),
        stored.db.write(1) as suspended,
    ):
        pool.submit(write, other.run).result()
        runs.update_run(suspended, 1, goal="never stored")
        pool.submit(write, stored.run).result()
    run = stored.read(runs.get_run)
    assert (run.goal, run.activity) == ("Do well.", "second writer")


@pytest.mark.usefixtures("postgres_url")
def test_writer_suspended_while_receiving_blob_is_disconnected(stored):
    with pytest.raises(DatabaseUnavailableError), stored.db.write(1) as suspended:
        assert suspended.exec_driver_sql("SHOW tcp_user_timeout").scalar() == "20000"
        suspended.exec_driver_sql("SET tcp_user_timeout = '500ms'")
        suspended.connection.driver_connection.pgconn.send_query(b"SELECT repeat('x', 50000000)")
        with stored.db.write(1) as tx:
            runs.update_run(tx, 1, activity="second writer")
        suspended.exec_driver_sql("SELECT 1")
    assert stored.read(runs.get_run).activity == "second writer"


@pytest.mark.usefixtures("postgres_url")
def test_erasure_waits_for_older_snapshot(stored, read_database_bytes):
    stored.invite_raters("Ann Zq")
    plan = erasure.plan_erasure(stored.db, "run", "Ann Zq")
    with ThreadPoolExecutor() as pool:
        with stored.db.read() as reader:
            runs.get_run(reader, 1)
            erasure_future = pool.submit(erasure.execute_erasure, stored.db, plan)
            wait_until(lambda: len(stored.read(raters.list_raters)) == 1)
            time.sleep(0.3)
            assert not erasure_future.done() and stored.read(runs.get_run)
        erasure_future.result()
    assert b"Ann Zq" not in read_database_bytes()


def test_read_only_command_creates_no_tables(run_json, empty_url):
    assert run_json("runs") == []
    engine = sa.create_engine(empty_url, poolclass=sa.NullPool)
    assert sa.inspect(engine).get_table_names() == []


def test_upgrade_keeps_trained_runs(empty_url):
    """0006 is the first schema that was released for PostgreSQL."""
    server, file = sa.create_engine(empty_url), sa.create_engine(f"sqlite:///{TRAINED_RUNS}")
    with server.begin() as target, file.connect() as source:
        migrations.upgrade_schema(target, "0006")
        (old := sa.MetaData()).reflect(target, only=lambda name, _: name != "rlhf_version")
        for table in old.sorted_tables:
            if rows := source.execute(table.select()).mappings().all():
                target.execute(table.insert(), rows)
    server.dispose()
    file.dispose()
    with Database() as db:
        assert_current_schema(db)
    label_set = query_run(find_latest_checkpoint, "robot").label_set
    assert label_set == identify_labels(query_run(judgments.list_labels, "robot"))
    assert label_set.size == 4


@pytest.mark.usefixtures("postgres_url")
def test_web_app_recovers_from_server_crash(stored, postgres):
    stored.add_pairs(2)
    page = open_page(stored)
    page.submit_answer()
    postgres.stop(signal.SIGQUIT)
    try:
        response = page.post("state")
        assert response.status_code == page.client.get("/health").status_code == 503
        assert str(postgres.port) not in response.text
    finally:
        postgres.start()
    assert page.client.get("/health").status_code == 204
    assert page.submit_answer().json["labels"] == 2


@pytest.mark.usefixtures("postgres_url")
def test_null_character_in_report_is_replaced(stored):
    stored.add_pairs(1)
    assert open_page(stored).submit_answer(report="a\0b").json["labels"] == 0
    assert stored.read(judgments.list_judgments)[0].report == "a\N{REPLACEMENT CHARACTER}b"
