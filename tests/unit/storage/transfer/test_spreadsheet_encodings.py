"""Rater names in the encodings in which spreadsheets save them."""

import unicodedata
from pathlib import Path

import pytest

from rlhf.storage.repositories import raters
from rlhf.storage.transfer.run_export import export_run
from rlhf.storage.transfer.run_import import import_run

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]

# Fixed text, since unrestricted encoding detection misreads only some sheets, such as this one.
CSV_TEXT = "judgment,pair,rater,answer,left_clip,right_clip,purpose,undone,time,seconds,note\n"
CSV_TEXT += "".join(
    f"j{n},p{n},oracle,left,c{2 * n - 1},c{2 * n},training,,2027-01-07T18:19:18+00:00,1.5,\n"
    for n in range(1, 7)
)


def write_file(name, text, encoding):
    Path(name).write_text(text, encoding=encoding, newline="\r\n")
    return Path(name)


@pytest.fixture
def import_row(stored):
    """Exports a run, and returns a function that imports its CSV file with one added row."""
    stored.add_pairs(6)
    [(oracle, _)] = stored.invite_raters("oracle")
    for _ in range(6):
        stored.record_answer(*stored.lease_pairs(rater=oracle), rater=oracle)

    def import_row(rater, answer, encoding):
        if not Path("out").exists():
            export_run(stored.db, "run", Path("out"))
        write_file("out/judgments.csv", f"{CSV_TEXT},p1,{rater},{answer},,,,,,,\n", encoding)
        result = import_run(Path("out"))
        return result.added, result.corrected

    return import_row


@pytest.mark.parametrize(
    ("encoding", "form"), [*((encoding, "NFC") for encoding in ENCODINGS), ("utf-8", "NFD")]
)
def test_correction_matches_rater_imported_in_another_encoding(stored, import_row, encoding, form):
    assert import_row(unicodedata.normalize(form, "Müller"), "tie", encoding) == (1, 0)
    assert import_row("Müller", "cant_tell", "utf-8") == (0, 1)
    assert [rater.name for rater in stored.read(raters.list_raters)] == [
        "local",
        "oracle",
        "Müller",
    ]


@pytest.mark.parametrize(
    ("name", "saved_name"),
    [("Mu\u0308ller", "Müller"), ("O'Brien", "O\u2019Brien"), ("Ann Lee", "Ann\xa0Lee")],
)
def test_added_row_matches_invited_rater_with_equivalent_name(stored, import_row, name, saved_name):
    stored.invite_raters(name)
    assert import_row(saved_name, "tie", "cp1252") == (1, 0)
    assert [rater.name for rater in stored.read(raters.list_raters)] == ["local", "oracle", name]
