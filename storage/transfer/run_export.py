"""Exporting a run to a directory."""

import hashlib
import tempfile
from pathlib import Path

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.paths import wrap_path_errors
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import blobs, checkpoints, log_entries, metrics, runs
from rlhf.storage.services import studies
from rlhf.storage.transfer import label_data, spreadsheet
from rlhf.storage.transfer.export_directory import (
    RECORD_FILE,
    get_clip_path,
    get_video_path,
    get_weights_path,
)
from rlhf.storage.transfer.records import CheckpointRecord, RunRecord


def validate_output_directory(output_directory: Path) -> None:
    """Raise `UserError` unless the path is absent or an empty directory."""
    with wrap_path_errors("write", output_directory):
        is_empty = output_directory.is_dir() and not any(output_directory.iterdir())
        if output_directory.exists() and not is_empty:
            raise UserError(f"{output_directory} exists and is not empty. Name a new directory.")


def export_run(db: Database, name: str, output_directory: Path) -> RunRecord:
    """Export the run atomically, with owner-only permissions. It may be training meanwhile."""
    validate_output_directory(output_directory)
    with wrap_path_errors("write", output_directory):
        (parent := output_directory.resolve().parent).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent, prefix=".rlhf-") as temporary_directory:
            staging_directory = Path(temporary_directory, "export")
            record = _write_export(db, name, staging_directory)
            if not output_directory.exists():
                staging_directory.rename(output_directory)
            else:  # it may be the working directory, so it cannot be replaced
                entries = staging_directory.iterdir()
                for entry in sorted(entries, key=lambda entry: entry.name == RECORD_FILE):
                    entry.rename(output_directory / entry.name)
    return record


def _write_export(db: Database, name: str, output_directory: Path) -> RunRecord:
    output_directory.mkdir(0o700)
    checksums = {}

    def write_file(name: str, data: bytes) -> None:
        (output_directory / name).parent.mkdir(0o700, exist_ok=True)
        (output_directory / name).touch(0o600)
        (output_directory / name).write_bytes(data)
        checksums[name] = hashlib.sha256(data).hexdigest()

    with db.read() as tx:
        run = runs.get_run_by_name(tx, name)
        answers, blob_ids = label_data.read_label_data(tx, run.id)
        history = metrics.list_metrics(tx, run.id)
        log = log_entries.list_entries(tx, run.id)
        entries = checkpoints.list_checkpoints(tx, run.id)
        versions = tx.scalar(sa.select(schema.runs.c.versions).filter_by(id=run.id))
        consent_texts = [row["text"] for row in studies.list_consent_texts(tx, run.id)]
    checkpoint_records = []
    for entry in reversed({entry.step: entry for entry in entries}.values()):
        with db.read() as tx:
            checkpoint = checkpoints.find_intact_checkpoint(tx, entry)
        if checkpoint:
            write_file(get_weights_path(entry.step), checkpoint.weights)
            checkpoint_records.append(CheckpointRecord.model_validate(checkpoint._asdict()))
    for clip_id, (arrays_id, video_id) in blob_ids.items():
        for get_path, blob_id in ((get_clip_path, arrays_id), (get_video_path, video_id)):
            if blob_id:
                with db.read() as tx:  # one transaction each, since a reader blocks commits
                    data = blobs.get_blob(tx, blob_id)
                write_file(get_path(clip_id), data)

    fields = {
        "versions": versions,
        "finished": run.status == "finished",
        "consent_texts": consent_texts,
        "checkpoints": checkpoint_records[::-1],
        "videos": [clip_id for clip_id, (_, video_id) in blob_ids.items() if video_id],
        "metrics": history,
        "log": log,
        "answers": answers,
        "checksums": checksums,
    }
    record = RunRecord.model_validate(vars(run) | fields)
    columns = list(dict.fromkeys(name for row in history for name in row))
    rows = [[row.get(column) for column in columns] for row in history]
    write_file("metrics.csv", spreadsheet.encode_csv([columns, *rows]))
    write_file(spreadsheet.FILE_NAME, spreadsheet.encode_judgments(answers))
    write_file(RECORD_FILE, record.model_dump_json(indent=1, by_alias=True).encode())
    return record
