"""Upgrading SQLite files from each released schema."""

import json
import shutil

import pytest

from rlhf.core.process import Process
from rlhf.core.provenance import UNKNOWN_LABELS
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import artifacts, judgments, runs
from tests.support.paths import RELEASED
from tests.support.queries import find_latest_checkpoint, query_run
from tests.support.released import assert_current_schema
from tests.support.sqlite import execute_sql

TRAINED_RUNS = RELEASED / "0.7.0" / "runs.sqlite"

DATABASES = [*sorted(RELEASED.glob("*.sqlite")), TRAINED_RUNS]


def count_rows():
    names = [name for (name,) in execute_sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {name: execute_sql(f"SELECT count(*) FROM {name}") for name in names}


@pytest.mark.parametrize("path", DATABASES, ids=lambda path: path.stem)
def test_upgrade_keeps_every_row_and_prevents_id_reuse(path):
    shutil.copy(path, "rlhf.db")
    row_counts = {name.replace("exhibits", "artifacts"): n for name, n in count_rows().items()}
    with Database() as db:
        assert_current_schema(db)
    assert row_counts.items() <= count_rows().items()
    assert execute_sql("PRAGMA foreign_key_check") == []
    tables = execute_sql("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'")
    assert {name for (name,) in tables} == set(schema.metadata.tables)


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO corrections (created_at, judgment_id, answer) VALUES (4e9, 1, 'tie')",
        "UPDATE runs SET roster = 1",
    ],
)
def test_upgrade_detects_stale_reward(change):
    shutil.copy(TRAINED_RUNS, "rlhf.db")
    execute_sql(change)
    label_set = query_run(find_latest_checkpoint, "robot").label_set
    assert not label_set.is_prefix_of(query_run(judgments.list_labels, "robot"))
    assert (label_set == UNKNOWN_LABELS) == ("roster" in change)


def test_upgrade_renames_artifact_columns_and_process_keys():
    shutil.copy(TRAINED_RUNS, "rlhf.db")
    process = json.dumps({"host": "remote", "pid": 1, "started": 0, "space": "namespace"})
    execute_sql("UPDATE runs SET owner_process = ?, heartbeat_at = 4e9", process)
    execute_sql("DELETE FROM exhibits")
    for checkpoint_id, state in enumerate(["wanted", "made", "failed"]):
        execute_sql(
            "INSERT INTO exhibits (created_at, run_id, kind, checkpoint_id, step, state, maker, "
            "taken_at, seconds, findings) VALUES (0, 1, 'review', ?, 64, ?, ?, 2, 3, '{\"a\": 1}')",
            checkpoint_id,
            state,
            process,
        )
    with Database() as db, db.read() as tx:
        upgraded = artifacts.list_artifacts(tx, 1, "review")
        assert [artifact.state for artifact in upgraded] == ["pending", "ready", "failed"]
        assert upgraded[1][-4:] == ({"a": 1}, None, 2, 3)
        assert artifacts.find_next_pending(tx) == upgraded[0]
        assert runs.get_run(tx, 1).trainer == Process("remote", 1, 0, "namespace")
