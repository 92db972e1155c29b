"""Writing judgments.csv, and parsing edits in any dialect that a spreadsheet saves."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from rlhf.core.answer import Answer
from rlhf.core.errors import UserError
from rlhf.core.text import fold_name, normalize_name
from rlhf.core.text_files import decode_text
from rlhf.storage.transfer.records import JudgmentRecord, LabelData, PairRecord

FILE_NAME = "judgments.csv"
DEFAULT_RATER_NAME = "spreadsheet"

_COLUMNS = "judgment,pair,rater,answer,left_clip,right_clip,purpose,undone,time,seconds,note"
_REQUIRED_COLUMNS = {"judgment", "pair", "answer"}
_MAX_HEADER_LINE = 50
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")


class Edit(NamedTuple):
    line: int
    pair: int
    rater: str
    attempt: int | None  # None for an added row
    answer: Answer
    swapped: bool


def encode_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    """Return CSV data, with the byte-order mark from which spreadsheets detect UTF-8."""
    file = io.StringIO()
    csv.writer(file).writerows([_escape_formula(cell) for cell in row] for row in rows)
    return file.getvalue().encode("utf-8-sig")


def encode_judgments(label_data: LabelData) -> bytes:
    pairs = {pair.number: pair for pair in label_data.pairs}
    rows: list[Sequence[Any]] = [_COLUMNS.split(",")]
    # Ids start with a letter, so that no spreadsheet reformats them as numbers.
    for number, j in enumerate(label_data.judgments, 1):
        pair = pairs[j.pair]
        sides = [f"c{id_}" for id_ in (pair.first_clip_id, pair.second_clip_id)][
            :: -1 if j.swapped else 1
        ]
        time = datetime.fromtimestamp(j.created_at, UTC).isoformat(timespec="seconds")
        cells = f"j{number}", f"p{j.pair}", j.rater, j.effective_answer.value, *sides
        rows.append([*cells, pair.purpose, "yes" * j.undone, time, j.seconds, j.report])
    return encode_csv(rows)


def parse_edits(data: bytes, label_data: LabelData) -> tuple[list[Edit], int]:
    """Return the edits in `data` relative to `label_data`, and the number of missing rows."""
    pairs = {pair.number: pair for pair in label_data.pairs}
    rater_names = {fold_name(rater.name): rater.name for rater in label_data.raters}
    edits: list[Edit] = []
    lines: dict[object, int] = {}
    for line, row in _read_rows(decode_text(data, FILE_NAME)):
        try:
            pair = pairs.get(_parse_id(row, "pair"))
            if pair is None:
                raise ValueError(f"there is no pair {row['pair']}")
            key: object = row["judgment"] and _parse_id(row, "judgment")
            if isinstance(key, int):
                if not 0 < key <= len(label_data.judgments):
                    raise ValueError(
                        f"there is no judgment {row['judgment']}; a new one's is empty"
                    )
                edit = _parse_existing_row(line, row, pair, label_data.judgments[key - 1])
            else:
                edit = _parse_added_row(line, row, pair)
                edit = edit._replace(rater=rater_names.get(fold_name(edit.rater), edit.rater))
                key = edit.pair, fold_name(edit.rater)
            if key in lines:
                raise ValueError(f"it repeats line {lines[key]}; a new row needs an empty judgment")
            if edit and pair.purpose != "training":
                raise ValueError(
                    f"only training pairs can be changed, and this is a {pair.purpose} pair"
                )
        except ValueError as error:
            raise UserError(f"{FILE_NAME}, line {line}: {error}. Nothing was imported.") from None
        lines[key] = line
        edits += [edit] if edit else []
    return edits, len(label_data.judgments) - sum(isinstance(key, int) for key in lines)


def _parse_existing_row(
    line: int, row: dict[str, str], pair: PairRecord, judgment: JudgmentRecord
) -> Edit | None:
    if judgment.pair != pair.number:
        raise ValueError(
            f"{row['judgment']} is about p{judgment.pair}, and cannot move to another pair"
        )
    if _parse_swapped(row, pair, judgment.swapped) != judgment.swapped:
        raise ValueError("its clips have changed sides; change the answer instead")
    if (answer := _parse_answer(row)) == judgment.effective_answer:
        return None
    if judgment.undone:
        raise ValueError("its rater undid that answer, so add a row instead")
    return Edit(line, judgment.pair, judgment.rater, judgment.attempt, answer, judgment.swapped)


def _parse_added_row(line: int, row: dict[str, str], pair: PairRecord) -> Edit:
    rater = normalize_name(row.get("rater") or DEFAULT_RATER_NAME)
    rater = rater[1:] if rater[0] == "'" and rater[1:].startswith(_FORMULA_PREFIXES) else rater
    if len(rater) > 250 or not rater.isprintable():
        raise ValueError("a rater's name is one short line")
    answer = _parse_answer(row)
    swapped = _parse_swapped(row, pair, None if answer in (Answer.LEFT, Answer.RIGHT) else False)
    if swapped is None:
        raise ValueError("left_clip must say which clip is meant by left")
    return Edit(line, pair.number, rater, None, answer, swapped)


def _parse_swapped(row: dict[str, str], pair: PairRecord, default: bool | None) -> bool | None:
    clips, orientations = [pair.first_clip_id, pair.second_clip_id], set()
    for side, column in enumerate(["left_clip", "right_clip"]):
        if row.get(column):
            if _parse_id(row, column) not in clips:
                raise ValueError(
                    f"p{pair.number} shows c{clips[0]} and c{clips[1]}, not {row[column]}"
                )
            orientations.add(clips.index(_parse_id(row, column)) != side)
    if len(orientations) > 1:
        raise ValueError("left_clip and right_clip are the same")
    return orientations.pop() if orientations else default


def _parse_answer(row: dict[str, str]) -> Answer:
    letters = re.sub("[^a-z]", "", row["answer"].lower())
    for answer in Answer:
        if letters == answer.replace("_", ""):
            return answer
    raise ValueError(f"the answer is {row['answer'][:40]!r}, not left, right, tie or cant_tell")


def _parse_id(row: dict[str, str], column: str) -> int:
    letter = "c" if column.endswith("clip") else column[0]
    if not (match := re.fullmatch(rf"{letter}?(-?\d{{1,10}})", row[column], re.IGNORECASE)):
        raise ValueError(f"the {column} is {row[column][:40]!r}, and should look like {letter}12")
    return int(match[1])


def _read_rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter, names = _find_header(lines[:_MAX_HEADER_LINE])
    reader = csv.reader(lines[start:], delimiter=delimiter, strict=True)
    line = start + 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield line, dict(zip(names, cells + [""] * len(names), strict=False))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{FILE_NAME}, line {line}: {error}. Is a quotation mark unclosed?"
        ) from None


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, the delimiter that it uses, and its column names."""
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            names = [
                re.sub(r"[\s-]+", "_", cell.strip('"\ufeff \r\n\t\xa0').lower())
                for cell in line.split(delimiter)
            ]
            if _REQUIRED_COLUMNS.issubset(names):
                if duplicates := [name for name in _COLUMNS.split(",") if names.count(name) > 1]:
                    raise UserError(
                        f"{FILE_NAME}, line {number}: two columns are named {duplicates[0]}."
                    )
                return number, delimiter, names
    raise UserError(
        f"{FILE_NAME} needs a header with the columns judgment, pair and answer. Save it as CSV."
    )


def _escape_formula(cell: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(cell, str) and (
        cell.startswith(_FORMULA_PREFIXES) or cell.lstrip().startswith(_FORMULA_PREFIXES)
    )
    return f"'{cell}" if is_formula else cell
