"""Exporting a run, editing its spreadsheet, and importing it."""

import csv
import io
import json
from pathlib import Path

import pytest

import rlhf
from rlhf.core.answer import Answer
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import gold_pairs, judgments, runs
from rlhf.storage.services import studies
from rlhf.storage.transfer import label_data
from rlhf.storage.transfer.run_export import export_run
from rlhf.storage.transfer.run_import import import_run
from tests.support.paths import RELEASED

CSV_PATH = Path("out", "judgments.csv")


def read_rows():
    return list(csv.DictReader(io.StringIO(CSV_PATH.read_text("utf-8-sig"))))


def write_rows(table, encoding="utf-8", title="", **style):
    file = io.StringIO()
    csv.writer(file, **style).writerows([table[0], *(row.values() for row in table)])
    CSV_PATH.write_bytes((title + file.getvalue()).encode(encoding))


def read_state(path):
    with Database(path) as db, db.read() as tx:
        [run] = runs.list_runs(tx)
        data = label_data.read_label_data(tx, run.id)[0]
        return data.raters, data.judgments, judgments.count_labels(tx, run.id), run.study, run.uid


@pytest.fixture
def exported(stored):
    """Left, an undone tie, right, can't tell, and a guest's left; the first with sides swapped."""
    stored.add_pairs(6)
    stored.update_study(consent="Agree?")
    stored.record_answer(*stored.lease_pairs(swapped=True))
    stored.record_answer(*stored.lease_pairs(), Answer.TIE)
    stored.undo_answer()
    stored.record_answer(*stored.lease_pairs(), Answer.RIGHT)
    stored.record_answer(*stored.lease_pairs(), Answer.CANT_TELL)
    [(invited, _)] = stored.invite_raters("=Zoë()")
    stored.record_answer(*stored.lease_pairs(rater=invited), rater=invited)
    stored.write(gold_pairs.add_gold_pair, 1, "check", 1, "")
    stored.write(judgments.correct_judgment, 3, Answer.TIE)
    with stored.db.write() as tx:
        studies.record_consent(tx, invited, 1)
    export_run(stored.db, "run", Path("out"))
    return stored


def replace_with_symlink(path):
    path.rename("outside")
    path.symlink_to(Path("outside").resolve())


def enlarge_file(path):
    with path.open("ab") as file:
        file.truncate(10**9)


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"delimiter": ";", "encoding": "cp1252", "title": "sep=;\r\n"},
        {"delimiter": "\t", "encoding": "utf-16", "quoting": csv.QUOTE_ALL},
        {"encoding": "utf-8-sig", "title": "My labels,,\n,,\n", "lineterminator": "\r,,\r"},
    ],
)
@pytest.mark.parametrize("path", ["rlhf.db", "new.db"])
def test_edits_import_as_corrections_in_any_csv_dialect(exported, style, path):
    table = read_rows()
    table[0] |= {"answer": " Right", "time": "1/2/27 9:00"}
    table[3]["answer"], table[4]["answer"] = "TIE", "Can’t tell"  # noqa: RUF001
    table.append(table[0] | {"judgment": "", "rater": "Bo", "answer": "left"})
    write_rows([{name.title(): cell for name, cell in row.items()} for row in table[::-1]], **style)
    results = [import_run(Path("out"), path) for _ in range(2)]
    assert [(each.corrected, each.added) for each in results] == [(3, 1), (0, 0)]
    with Database(path) as database, database.read() as tx:
        labels = [(label.pair_number, label.preference) for label in judgments.list_labels(tx, 1)]
        assert labels == [(1, 1), (2, 0.5), (3, 0.5), (1, 0)]
        assert judgments.count_labels(tx, 1) == (5, 4, 2)
    assert read_state(path)[1][0].answer == "left"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": "lft"}, "line 6: the answer is 'lft'"),
        (
            {"judgment": "j1", "pair": "p1", "left_clip": "", "right_clip": ""},
            "line 6: it repeats line 2",
        ),
        ({"pair": "p1"}, "line 6: j5 is about p4"),
        ({"judgment": "", "pair": "p99"}, "line 6: there is no pair p99"),
        ({"judgment": "", "left_clip": "", "right_clip": ""}, "line 6: left_clip must say"),
    ],
)
def test_invalid_row_is_reported_and_nothing_is_imported(exported, change, cause):
    table = read_rows()
    table[0]["answer"] = "tie"
    write_rows([*table[:4], table[4] | change])
    with pytest.raises(rlhf.UserError, match=cause):
        import_run(Path("out"))
    assert len(exported.list_rows(schema.corrections)) == 1


@pytest.mark.parametrize(
    ("name", "corrupt", "cause"),
    [
        ("clips/c3.npz", lambda path: path.write_bytes(b"no"), "c3.npz is damaged"),
        ("clips/c3.npz", replace_with_symlink, "not a regular file inside"),
        ("videos/c12.mp4", Path.unlink, "Cannot read videos/c12.mp4"),
        ("judgments.csv", enlarge_file, "over the limit of 100 MB"),
        ("run.json", lambda path: path.write_text('{"format": 3}'), "newer release"),
        ("run.json", lambda path: path.write_text("[" * 10**5), "run.json is damaged"),
    ],
)
def test_corrupt_export_is_rejected_atomically(exported, name, corrupt, cause):
    corrupt(Path("out", name))
    with Database("new.db", create=True) as db:
        with pytest.raises(rlhf.UserError, match=cause):
            import_run(Path("out"), "new.db")
        with db.read() as tx:
            assert runs.list_runs(tx) == [] and not tx.execute(schema.blobs.select()).first()


def test_reverted_edit_is_undone_and_local_correction_is_kept(exported):
    table = read_rows()
    write_rows([table[0] | {"answer": "tie"}, *table[1:]])
    assert import_run(Path("out")).corrected == 1
    exported.write(judgments.correct_judgment, 3, Answer.LEFT)
    write_rows(table)
    assert import_run(Path("out")).corrected == 1
    assert [j.effective_answer for j in read_state("rlhf.db")[1]][:3] == ["left", "tie", "left"]


def test_spreadsheet_has_effective_answers_and_escapes_formulas(exported):
    assert [row["answer"] for row in read_rows()] == ["left", "tie", "tie", "cant_tell", "left"]
    assert read_rows()[4]["rater"] == "'=Zoë()"


def test_run_json_keeps_released_keys(exported, run_json):
    run_json("raters", "exclude", "run", "local")
    export_run(exported.db, "run", Path("excluded"))
    record = json.loads(Path("excluded/run.json").read_text())
    released = json.loads((RELEASED / "0.7.0/exports/robot/run.json").read_text())
    assert released.keys() <= record.keys()
    for name in "raters", "clips", "pairs", "judgments":
        assert released["answers"][name][0].keys() <= record["answers"][name][0].keys()
    assert {"excluded_persons", "plan", "roster"} <= record["exclusion_snapshot"].keys()


def test_import_restores_every_answer(exported):
    assert import_run(Path("out"), "new.db").new
    assert read_state("new.db") == read_state("rlhf.db")


def test_repeated_import_changes_nothing(exported):
    import_run(Path("out"), "new.db")
    for db in "new.db", "rlhf.db":
        before = Path(db).read_bytes()
        assert not import_run(Path("out"), db).new
        assert Path(db).read_bytes() == before


def test_export_ahead_of_stored_run_needs_another_name(exported):
    import_run(Path("out"), "new.db")
    exported.record_answer(*exported.lease_pairs())
    export_run(exported.db, "run", Path("later"))
    with pytest.raises(rlhf.UserError, match="is ahead of"):
        import_run(Path("later"), "new.db")
    assert [import_run(Path("later"), "new.db", "copy").new for _ in range(2)] == [True, False]
