"""Ids that are never reused, blob checksums, label sets, probabilities and standard names."""

import zlib

import sqlalchemy as sa
from alembic import op

from rlhf.core.answer import Answer, to_preference
from rlhf.core.provenance import UNKNOWN_LABELS, hash_preferences
from rlhf.storage.migrations.ddl import create_table, make_foreign_key, make_required_column

revision = "0007"
down_revision = "0006"

_RENAMED_COLUMNS = {
    "runs": {
        "plan": "schedule",
        "definition": "task_spec",
        "released": "labels_released",
        "roster": "label_set_version",
        "wish": "control_request",
        "trouble": "warning_message",
        "owner": "lock_version",
        "open_to_all": "enrollment_open",
    },
    "pairs": {"wanted": "remaining_answers"},
    "raters": {
        "person": "person_id",
        "briefed": "instructions_read",
        "worked": "completed_count",
        "checks": "check_count",
        "answers": "answer_count",
        "labels": "label_count",
        "ties": "tie_count",
    },
    "leases": {"place": "queue_position"},
    "metrics": {"figures": "metric_values"},
    "checkpoints": {"roster": "label_set_version"},
}
_LABELS_AT_TIME = sa.text("""
    SELECT p.number, j.swapped, coalesce((
        SELECT c.answer FROM corrections c WHERE c.judgment_id = j.id AND c.created_at <= :time
        ORDER BY c.id DESC LIMIT 1
    ), j.answer)
    FROM judgments j JOIN pairs p ON p.id = j.pair_id JOIN raters r ON r.id = j.rater_id
    WHERE p.run_id = :run_id AND p.purpose = 'training' AND NOT r.excluded
    AND j.created_at <= :time AND NOT EXISTS (SELECT 1 FROM retractions WHERE judgment_id = j.id)
    ORDER BY j.id
""")


def upgrade() -> None:
    added = {
        "blobs": [make_required_column("checksum", sa.BigInteger, "0")],
        "checkpoints": [
            make_required_column("label_count", sa.Integer, "0"),
            make_required_column("label_digest", sa.Text, ""),
        ],
        "judgments": [sa.Column("probability", sa.Double)],
        "raters": [sa.Column("rejoin_hash", sa.Text)],
        "runs": [
            sa.Column("source", sa.JSON),
            sa.Column("exclusion_snapshot", sa.JSON),
            make_required_column("erased_rater_number", sa.Integer, "0"),
        ],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    op.create_index("ix_pairs_first_clip_id", "pairs", ["first_clip_id"])
    tx = op.get_bind()
    _compute_checksums(tx)
    op.drop_column("checkpoints", "checksum")
    _infer_label_sets(tx)
    # Imports lost `origin`. Only a run that inherited weights has a checkpoint at step 0.
    op.execute(
        "UPDATE runs SET origin = 'weights_from=unknown' WHERE origin = '' "
        "AND EXISTS (SELECT 1 FROM checkpoints WHERE run_id = runs.id AND step = 0)"
    )
    op.execute(
        "UPDATE pairs SET state = 'retired' WHERE purpose = 'training' AND state = 'open' "
        "AND first_clip_id IN (SELECT first_clip_id FROM pairs WHERE purpose IN "
        "('practice', 'check'))"
    )
    op.drop_column("jobs", "kind")
    for table, names in _RENAMED_COLUMNS.items():
        for old_name, new_name in names.items():
            op.execute(f'ALTER TABLE {table} RENAME COLUMN "{old_name}" TO {new_name}')
    _replace_exhibits_table()
    _rename_process_key(tx)
    if tx.dialect.name == "sqlite":
        for table in sorted({*sa.inspect(tx).get_table_names()} - {"rlhf_version"}):
            options = {"sqlite_autoincrement": True}
            with op.batch_alter_table(table, recreate="always", table_kwargs=options):
                pass


def _replace_exhibits_table() -> None:
    """Copy `exhibits` to `artifacts`. A rename would keep the old names of its constraints."""
    create_table(
        "artifacts",
        make_foreign_key("run_id", "runs"),
        make_required_column("kind", sa.Text),
        make_required_column("checkpoint_id", sa.Integer),
        make_required_column("step", sa.BigInteger),
        make_required_column("state", sa.Text),
        sa.Column("worker_process", sa.JSON),
        make_required_column("claimed_at", sa.Double),
        make_required_column("duration_seconds", sa.Double),
        make_required_column("results", sa.JSON),
        make_foreign_key("video_id", "blobs", nullable=True),
        unique=["run_id", "kind", "checkpoint_id"],
    )
    for column in "state", "video_id":
        op.create_index(f"ix_artifacts_{column}", "artifacts", [column])
    common = "created_at, run_id, kind, checkpoint_id, step, video_id"
    op.execute(
        f"INSERT INTO artifacts ({common}, worker_process, claimed_at, duration_seconds, results, "
        f"state) SELECT {common}, maker, taken_at, seconds, findings, CASE state WHEN 'wanted' "
        "THEN 'pending' WHEN 'made' THEN 'ready' ELSE state END FROM exhibits ORDER BY id"
    )
    op.drop_table("exhibits")


def _rename_process_key(tx: sa.Connection) -> None:
    """Rename `space` to `pid_namespace` in every stored `Process`."""
    for table_name, column in ("runs", "owner_process"), ("artifacts", "worker_process"):
        table = sa.table(table_name, sa.column("id"), sa.column(column, sa.JSON))
        for id_, process in tx.execute(table.select()).all():
            if process:
                process["pid_namespace"] = process.pop("space", "")
                tx.execute(table.update().where(table.c.id == id_).values({column: process}))
    op.execute("""UPDATE keys SET name = replace(name, '"space"', '"pid_namespace"')""")


def _compute_checksums(tx: sa.Connection) -> None:
    """Checkpoints keep their stored checksums, so that existing corruption is still detected."""
    stored_checksums = {
        id_: crc for id_, crc in tx.execute(sa.text("SELECT weights_id, checksum FROM checkpoints"))
    }
    select = sa.text("SELECT data FROM blobs WHERE id = :id")
    update = sa.text("UPDATE blobs SET checksum = :checksum WHERE id = :id")
    for id_ in tx.scalars(sa.text("SELECT id FROM blobs")).all():
        checksum = stored_checksums.get(id_) or zlib.crc32(
            tx.execute(select, {"id": id_}).scalar_one()
        )
        tx.execute(update, {"id": id_, "checksum": checksum})


def _infer_label_sets(tx: sa.Connection) -> None:
    """Compute each checkpoint's label set from the labels at the time that it was saved."""
    select = sa.text(
        "SELECT c.id, c.run_id, c.created_at AS time, c.roster = r.roster AS same_raters "
        "FROM checkpoints c JOIN runs r ON r.id = c.run_id"
    )
    update = sa.text("UPDATE checkpoints SET label_count = :n, label_digest = :hash WHERE id = :id")
    for row in tx.execute(select).all():
        preferences = [
            (number, to_preference(Answer(answer), swapped))
            for number, swapped, answer in tx.execute(_LABELS_AT_TIME, row._asdict())
            if answer != Answer.CANT_TELL
        ]
        label_set = len(preferences), hash_preferences(preferences)
        count, digest = label_set if row.same_raters else UNKNOWN_LABELS
        tx.execute(update, {"id": row.id, "n": count, "hash": digest})
