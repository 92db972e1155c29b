import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from rlhf.core.answer import Answer
from rlhf.storage import schema
from rlhf.storage.repositories import judgments, links, raters, runs
from rlhf.storage.services import erasure, studies
from rlhf.storage.transfer.label_copy import copy_labels
from rlhf.storage.transfer.run_export import export_run
from rlhf.storage.transfer.run_import import import_run
from tests.support.paths import RELEASED
from tests.support.queries import query_run
from tests.support.sqlite import execute_sql
from tests.support.stored_run import StoredRun

PARTICIPANT = "pid-zq7"


def create_study(db, name, answer_count):
    stored = StoredRun(db, name)
    stored.add_pairs(answer_count)
    participant = stored.write(raters.get_or_create_rater, PARTICIPANT, "participant")
    for lease in stored.lease_pairs(answer_count, rater=participant):
        stored.record_answer(lease, rater=participant)
    stored.write(runs.update_run, status="finished", steps=stored.run.schedule.steps)
    return stored


def inherit_labels(source, name):
    derived = StoredRun(source.db, name)
    derived.write(lambda tx, run_id: copy_labels(tx, source.run, run_id))
    return derived


def count_labels(*names):
    return [query_run(judgments.count_labels, name).labels for name in names]


def record_answers(stored, rater, answers, swapped=False):
    for answer in answers.split():
        stored.record_answer(
            stored.lease_pairs(rater=rater, swapped=swapped)[0], Answer(answer), rater
        )


@pytest.mark.usefixtures("each_database")
def test_forget_confirms_and_keeps_namesake(db, run_cli, monkeypatch):
    first, _ = create_study(db, "s1", 3), create_study(db, "s2", 2)
    inherit_labels(first, "derived")
    monkeypatch.setattr("sys.stdin", io.StringIO("n\ny\n"))
    code, output, _ = run_cli("raters", "forget", "s1", PARTICIPANT)
    erased, kept = output.split("Kept")
    assert code == 1 and count_labels("s1", "derived", "s2") == [3, 3, 2]
    assert f"s1: {PARTICIPANT}, with 3 answers" in erased and "derived: " in erased
    assert f"s2: {PARTICIPANT}, with 2 answers" in kept and "s2" not in erased

    assert run_cli("raters", "forget", "s1", PARTICIPANT)[0] == 0
    assert count_labels("s1", "derived", "s2") == [0, 0, 2]
    assert query_run(runs.get_run, "s2").status == "finished"


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("arguments", [["s1"], ["derived"], ["s2", "--shared-id"]])
def test_forget_erases_inherited_answers_of_deleted_run(
    db, run_json, read_database_bytes, arguments
):
    inherit_labels(inherit_labels(create_study(db, "s1", 3), "derived"), "second-derived")
    if "s2" in arguments:
        create_study(db, "s2", 1)
    run_json("delete", "s1", "--yes")
    assert PARTICIPANT.encode() in read_database_bytes()
    run_json("raters", "forget", *arguments, PARTICIPANT.upper(), "--yes")
    assert count_labels("derived", "second-derived") == [0, 0]
    assert PARTICIPANT.encode() not in read_database_bytes()


def test_forget_rejects_ambiguous_name(db, run_json, run_cli):
    for derived_name in "first", "second":
        inherit_labels(create_study(db, "s1", 1), derived_name)
        run_json("delete", "s1", "--yes")
    assert "several people" in run_cli("raters", "forget", "s1", PARTICIPANT, "--yes")[2]
    assert count_labels("first", "second") == [1, 1]


@pytest.mark.parametrize("run_deleted", [False, True])
@pytest.mark.parametrize("revision", ["0003", "0004", "0005", "0006"])
def test_forget_erases_from_upgrade_copy(revision, run_deleted, run_json):
    shutil.copy(RELEASED / f"{revision}.sqlite", "rlhf.db")
    execute_sql("UPDATE raters SET name = ? WHERE name = 'Ann'", PARTICIPANT)
    shutil.copy("rlhf.db", "rlhf.db.schema-0002.bak.part")
    if run_deleted:
        run_json("delete", "run", "--yes")
    run_json("raters", "forget", "run", PARTICIPANT, "--yes")
    assert not any(PARTICIPANT.encode() in path.read_bytes() for path in Path().iterdir())
    with closing(sqlite3.connect(f"rlhf.db.schema-{revision}.bak")) as copy:
        assert copy.execute("SELECT * FROM rlhf_version").fetchall() == [(revision,)]
        assert {"local", "Bo"} <= {name for (name,) in copy.execute("SELECT name FROM raters")}
        assert copy.execute("PRAGMA foreign_key_check").fetchall() == []


def test_unreadable_upgrade_copy_stops_forget(db, run_cli):
    create_study(db, "s1", 1)
    Path("rlhf.db.schema-0005.bak").write_text(PARTICIPANT * 100)
    assert "rlhf.db.schema-0005.bak" in run_cli("raters", "forget", "s1", PARTICIPANT, "--yes")[2]
    assert count_labels("s1") == [1]


def test_forget_matches_decomposed_accent(stored, run_json):
    stored.invite_raters("Mu\N{COMBINING DIAERESIS}ller")
    assert run_json("raters", "forget", "run", "müller", "--yes")["runs"] == ["run"]


@pytest.mark.usefixtures("each_database")
def test_erasure_leaves_no_trace_on_disk(db, read_database_bytes):
    stored_runs = StoredRun(db), StoredRun(db, "second")
    for stored in stored_runs:
        stored.add_pairs(3)
        stored.update_study(consent="Yes?")
        with db.write() as tx:
            links.open_enrollment(tx, stored.run.id)
            participant = studies.join_study(tx, runs.get_run(tx, stored.run.id), "pid5eb0c7", 0)
            links.create_link(tx, participant)
            studies.record_consent(tx, participant, 1)
        first, second = stored.lease_pairs(2, rater=participant)
        with db.write() as tx:
            judgments.record_judgment(
                tx, participant, first.pair_id, 0, Answer.CANT_TELL, 1, "their own words"
            )
            judgments.record_judgment(tx, participant, second.pair_id, 0, Answer.LEFT, 1)
            judgments.retract_judgment(
                tx, participant, judgments.find_undoable_judgment_id(tx, participant)
            )
            judgments.record_judgment(tx, participant, second.pair_id, 1, Answer.RIGHT, 1)
        record_answers(stored, stored.rater, "tie")
    traces = b"pid5eb0c7", b"their own words", participant.uid.encode()
    assert all(trace in read_database_bytes() for trace in traces)

    erasure.execute_erasure(
        db, plan := erasure.plan_erasure(db, "second", participant.name, shared_id=True)
    )
    assert plan.run_names == ["run", "second"]
    files = read_database_bytes() + b"".join(path.read_bytes() for path in Path().iterdir())
    assert not any(trace in files for trace in traces)
    assert stored.list_rows(schema.consents) == stored.list_rows(schema.retractions) == []
    for stored in stored_runs:
        assert stored.read(judgments.count_labels) == (1, 1, 1)
        assert stored.read(runs.get_run).label_set_version == 1


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("reimported", [False, True])
def test_erased_rater_name_is_not_generated_again(stored, run_json, reimported):
    stored.invite_raters(count=2)
    for name in "rater-2", "rater-1":
        run_json("raters", "forget", "run", name, "--yes")
    if reimported:
        export_run(stored.db, "run", Path("out"))
        run_json("delete", "run", "--yes")
        import_run(Path("out"))
    assert [row["name"] for row in run_json("raters", "add", "run")] == ["rater-3"]
