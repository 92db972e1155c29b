"""Importing an export, with the edits in its spreadsheet."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import sqlalchemy as sa

from rlhf.core.answer import Answer
from rlhf.core.errors import UserError
from rlhf.core.provenance import UNKNOWN_LABELS, LabelSet, identify_labels
from rlhf.core.text import fold_name
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.location import Location
from rlhf.storage.repositories import (
    blobs,
    checkpoints,
    judgments,
    log_entries,
    metrics,
    raters,
    runs,
)
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.storage.transfer import label_data, spreadsheet
from rlhf.storage.transfer.export_directory import (
    ExportReader,
    Validators,
    get_clip_path,
    get_video_path,
    get_weights_path,
)
from rlhf.storage.transfer.records import CheckpointRecord, LabelData, RunRecord

_OPPOSITE_ANSWER = {Answer.LEFT: Answer.RIGHT, Answer.RIGHT: Answer.LEFT}


@dataclass
class ImportResult:
    """The field names are the keys of `rlhf import --json`."""

    name: str
    new: bool  # false if the run was already in the database
    corrected: int = 0
    added: int = 0
    rows_missing: int = 0  # rows deleted from the spreadsheet; their judgments are kept


def import_run(
    source: Path,
    db: Location = None,
    name: str | None = None,
    make_validators: Callable[[RunRecord], Validators] | None = None,
) -> ImportResult:
    """Import the export at `source`, or apply its edits to the run if that already exists.

    Everything is validated first, and then stored in one transaction.
    """
    reader = ExportReader(source)
    record = reader.read_record()
    runs.validate_run_name(name or record.name)
    csv_data = reader.read_file(spreadsheet.FILE_NAME)
    edits, missing_count = spreadsheet.parse_edits(csv_data, record.answers)
    validators = make_validators(record) if make_validators and record.checkpoints else None
    reader.validate_files(record, validators)
    with Database(db, create=True) as database, database.write() as tx:
        run = runs.find_run_by_uid(tx, record.uid)
        if run and name not in (None, run.name):  # a copy, with a reproducible uid
            record.uid = uuid.uuid5(uuid.UUID(record.uid), name or "").hex
            run = runs.find_run_by_uid(tx, record.uid)
        stored_data = label_data.read_label_data(tx, run.id)[0] if run else record.answers
        if run and _is_export_ahead(record, run, stored_data):
            raise UserError(
                f"The export is ahead of the stored run {run.name!r}. Import it under another "
                "--name, or delete that run first."
            )
        stored_run = run or _restore_run(tx, reader, record, name or record.name)
        result = ImportResult(stored_run.name, new=not run, rows_missing=missing_count)
        edited = {(edit.pair, edit.rater) for edit in edits}
        if run and not missing_count:
            pending = _find_pending_edits(tx, record, stored_data)
            edits += [edit for edit in pending if (edit.pair, edit.rater) not in edited]
        _apply_edits(tx, stored_run, edits, record.export_id, result)
    return result


def _is_export_ahead(record: RunRecord, run: runs.Run, stored_data: LabelData) -> bool:
    """Return whether the export is ahead of `run`, or has diverged so that pair numbers differ."""
    names = {rater.name for rater in stored_data.raters}  # an erased rater stays erased
    exported, stored = (
        {(j.pair, j.rater, j.attempt, j.created_at) for j in each.judgments if j.rater in names}
        for each in (record.answers, stored_data)
    )
    stored_numbers = {pair.number for pair in stored_data.pairs}
    has_all_pairs = all(pair.number in stored_numbers for pair in record.answers.pairs)
    return not (exported <= stored and has_all_pairs and record.steps <= run.steps)


def _find_pending_edits(
    tx: sa.Connection, record: RunRecord, stored_data: LabelData
) -> Iterator[spreadsheet.Edit]:
    """Yield corrections made before the export, and reversals of earlier spreadsheet edits."""
    c, j = schema.corrections.c, schema.judgments.c
    later = schema.corrections.alias()
    is_latest = ~sa.exists().where(later.c.judgment_id == c.judgment_id, later.c.id > c.id)
    query = sa.select(j.created_at).join_from(schema.corrections, schema.judgments)
    edited_timestamps = set(tx.scalars(query.where(c.export_id == record.export_id, is_latest)))
    by_key = {(each.pair, each.rater, each.attempt): each for each in stored_data.judgments}
    for line, exported in enumerate(record.answers.judgments, 2):
        key, answer = (exported.pair, exported.rater, exported.attempt), exported.effective_answer
        stored = by_key.get(key)
        if stored and not stored.undone and stored.effective_answer != answer:
            is_ahead = exported.corrections[: len(stored.corrections)] == stored.corrections
            if is_ahead or stored.created_at in edited_timestamps:
                yield spreadsheet.Edit(line, *key, answer, stored.swapped)


def _restore_run(tx: sa.Connection, reader: ExportReader, record: RunRecord, name: str) -> runs.Run:
    if name in {run.name for run in runs.list_runs(tx)}:
        raise UserError(f"Another run is already named {name!r}. Import this one with --name.")
    run = runs.create_run(
        tx, name, record.task, record.goal, record.settings, record.versions, record.task_spec
    )
    runs.update_run(
        tx,
        run.id,
        uid=record.uid,
        trusted=False,
        schedule=asdict(record.schedule),
        steps=record.steps,
        origin=record.origin or _infer_origin(record),
        status="finished" if record.finished else "stopped",
        label_set_version=record.label_set_version,
        erased_rater_number=record.erased_rater_number,
        **record.model_dump(
            include={"study", "source", "presentation", "exclusion_snapshot", "finish_snapshot"}
        ),
    )
    for version, text in enumerate(record.consent_texts, 1):
        tx.execute(
            schema.consent_texts.insert(), {"run_id": run.id, "version": version, "text": text}
        )
    for row in record.metrics:
        values = {key: value for key, value in row.items() if key != "step"}
        metrics.add_metrics(tx, run.id, int(row["step"]), values)
    for created_at, kind, text in record.log:
        log_entries.add_entry(tx, run.id, kind, text, created_at)
    rendered_ids = set(record.videos)

    def store_blobs(id_: int) -> label_data.ClipBlobIds:
        video_id = None
        if id_ in rendered_ids:
            video_id = blobs.add_blob(tx, reader.read_file(get_video_path(id_)))
        return blobs.add_blob(tx, reader.read_file(get_clip_path(id_))), video_id

    label_data.write_label_data(tx, run.id, record.answers, store_blobs)
    current_labels = identify_labels(judgments.list_labels(tx, run.id))
    for checkpoint in record.checkpoints:
        weights = reader.read_file(get_weights_path(checkpoint.step))
        label_set = _get_label_set(record, checkpoint, current_labels)
        restored = Checkpoint(checkpoint.step, weights, checkpoint.label_set_version, label_set)
        checkpoints.insert_checkpoint(tx, run.id, restored)
    return runs.get_run(tx, run.id)


def _infer_origin(record: RunRecord) -> str:
    """Format 1 has none. Only a run that inherited weights has a checkpoint at step 0."""
    return "weights_from=unknown" if any(c.step == 0 for c in record.checkpoints) else ""


def _get_label_set(record: RunRecord, checkpoint: CheckpointRecord, current: LabelSet) -> LabelSet:
    """Format 1 records neither a reward's label set, nor when an answer was corrected."""
    if checkpoint.label_set:
        return LabelSet(*checkpoint.label_set)
    corrected = any(judgment.corrections for judgment in record.answers.judgments)
    is_stale = corrected or checkpoint.label_set_version != record.label_set_version
    return UNKNOWN_LABELS if is_stale else current


def _apply_edits(
    tx: sa.Connection,
    run: runs.Run,
    edits: list[spreadsheet.Edit],
    export_id: str,
    result: ImportResult,
) -> None:
    raters_by_name = {fold_name(rater.name): rater for rater in raters.list_raters(tx, run.id)}
    active_judgments = {
        (each.pair_number, each.rater_id): each for each in judgments.list_judgments(tx, run.id)
    }
    edited = set()
    for edit in edits:
        rater = raters_by_name.get(fold_name(edit.rater))
        existing = active_judgments.get((edit.pair, rater.id)) if rater else None
        location = f"{spreadsheet.FILE_NAME}, line {edit.line}"
        if (key := (edit.pair, fold_name(edit.rater))) in edited:
            raise UserError(
                f"{location}: another line changes this rater's answer to this pair too."
            )
        edited.add(key)
        if existing:
            same_sides = existing.swapped == edit.swapped
            answer = edit.answer if same_sides else _OPPOSITE_ANSWER.get(edit.answer, edit.answer)
            result.corrected += judgments.correct_judgment(
                tx, run.id, existing.id, answer, export_id
            )
        elif edit.attempt is None:
            rater = rater or raters.get_or_create_rater(tx, run.id, edit.rater, "earlier")
            raters_by_name[key[1]] = rater
            judgments.add_imported_judgment(tx, rater, edit.pair, edit.answer, edit.swapped)
            result.added += 1
        else:
            raise UserError(
                f"{location}: that answer has since been undone or erased in this database."
            )
