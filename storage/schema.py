"""The current tables. A change here needs a migration and a new `REVISION`.

Times are Unix timestamps, which mean the same in every database.
"""

import time
from typing import Any

import sqlalchemy as sa

REVISION = "0008"

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


class Text(sa.TypeDecorator[str]):
    """Replaces NUL, which PostgreSQL cannot store, so that no answer is rejected for one."""

    impl, cache_ok = sa.Text, True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\N{REPLACEMENT CHARACTER}")


def _table(name: str, *items: Any) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False, default=time.time),
        *items,
        sqlite_autoincrement=True,  # otherwise SQLite reuses the id of a deleted row
    )


def _column(name: str, column_type: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, column_type, **{"nullable": False, **options})


# Immutable, and separate from the rows that queries scan, so that reads stay short.
blobs = _table(
    "blobs",
    _column("data", sa.LargeBinary),
    _column("checksum", sa.BigInteger),  # CRC-32
)

runs = _table(
    "runs",
    _column("uid", Text, unique=True),  # the same in any database that the run is copied to
    _column("name", Text, unique=True),
    _column("task", Text),
    _column("task_spec", sa.JSON, nullable=True),  # null for a preset's run up to 0.7.0
    _column("trusted", sa.Boolean, default=True),  # false if its import paths came from an export
    _column("origin", Text, default=""),  # what it inherited, as in "branch_from=RUN@STEP"
    _column("source", sa.JSON, nullable=True),  # the `SourceRun` that `origin` resolved to
    _column("goal", Text),
    _column("presentation", sa.JSON, nullable=True),  # null until a trainer has stored it
    _column("settings", sa.JSON),  # as at the start; later budgets are in `schedule`
    _column("versions", sa.JSON),
    _column("schedule", sa.JSON),
    _column("status", Text),
    _column("activity", Text, default=""),  # the current phase and its reason, or the error
    _column("steps", sa.BigInteger, default=0),
    _column("dismissed", sa.Boolean, default=False),  # the result page has been closed
    _column("lock_version", sa.Integer, default=0),  # incremented whenever the lock is taken
    _column("owner_process", sa.JSON, nullable=True),
    _column("heartbeat_at", sa.Double, default=time.time),
    _column("labels_released", sa.Integer, nullable=True),  # the schedule's limit so far
    # Incremented when a rater's labels are excluded or included.
    _column("label_set_version", sa.Integer, default=0),
    _column("exclusion_snapshot", sa.JSON, nullable=True),  # see `runs.ExclusionSnapshot`
    # See `runs.FinishSnapshot`.
    _column("finish_snapshot", sa.JSON(none_as_null=True), nullable=True),
    _column("erased_rater_number", sa.Integer, default=0),  # the highest N of an erased rater-N
    _column("study", sa.JSON, default={}),
    _column("study_secret_hash", Text, nullable=True),
    _column("enrollment_open", sa.Boolean, default=False),  # the study link admits new raters
    _column("address", sa.JSON, nullable=True),  # the `Address` in its links
    _column("control_request", Text, default=""),  # "pause" or "stop", for its trainer to read
    _column("warning_message", Text, default=""),  # about a non-essential subprocess
)

keys = _table("keys", _column("name", Text, unique=True), _column("value", Text))

comparisons = _table(
    "comparisons",
    _column("run_id", sa.ForeignKey("runs.id")),  # whose raters judge it
    _column("first", Text),  # RUN@STEP
    _column("second", Text),
)

clips = _table(
    "clips",
    _column("run_id", sa.ForeignKey("runs.id")),
    _column("kind", Text),  # pair, comparison or episode
    _column("agent_step", sa.BigInteger),
    _column("arrays_id", sa.ForeignKey("blobs.id"), index=True),
    _column("video_id", sa.ForeignKey("blobs.id"), nullable=True, index=True),
    # The share of its video before the episode ended; null if it did not end early.
    _column("end_fraction", sa.Double, nullable=True),
    sa.Index(None, "run_id", "kind"),
)

pairs = _table(
    "pairs",
    _column("run_id", sa.ForeignKey("runs.id")),
    _column("number", sa.Integer),  # from 1 for training pairs; seeds their bootstrap weights
    _column("first_clip_id", sa.ForeignKey("clips.id"), index=True),
    _column("second_clip_id", sa.ForeignKey("clips.id")),
    _column("purpose", Text, default="training"),  # or practice, check or comparison
    _column("state", Text, default="open"),  # open, answered or retired
    _column("selection", Text),
    _column("agent_step", sa.BigInteger),
    _column("predicted", sa.Double, nullable=True),  # P(first clip wins), when it was queried
    # Null for a gold pair, which every rater gets.
    _column("remaining_answers", sa.Integer, nullable=True),
    _column("expected", sa.Double, nullable=True),  # a gold pair's correct preference
    _column("note", Text, nullable=True),  # the feedback on a practice pair
    _column("comparison_id", sa.ForeignKey("comparisons.id"), nullable=True),
    sa.UniqueConstraint("run_id", "number"),
    sa.Index(None, "run_id", "state", "purpose"),
)

raters = _table(
    "raters",
    _column("run_id", sa.ForeignKey("runs.id")),
    _column("name", Text),
    _column("uid", Text),  # in the page's URL, so that raters can share a browser
    _column("person_id", Text),  # the same in every run that has copied their answers
    _column("role", Text),  # researcher, invited, participant, synthetic or earlier
    # Of the credential with which a participant rejoins.
    _column("rejoin_hash", Text, nullable=True),
    _column("revoked", sa.Boolean, default=False),
    _column("excluded", sa.Boolean, default=False),
    _column("arrived", sa.Boolean, default=False),  # opened the page while there was work
    _column("declined", sa.Boolean, default=False),  # refused the consent text
    _column("instructions_read", sa.Boolean, default=False),
    _column("seen_at", sa.Double, default=0),
    _column("completion_code", Text, nullable=True),
    _column("error_rate", sa.Double, nullable=True),  # the trainer's latest estimate
    _column("flagged", sa.Boolean, default=False),
    # Denormalized counts of active judgments, so that a request need not scan them all.
    _column("completed_count", sa.Integer, default=0),  # on all but practice pairs
    _column("check_count", sa.Integer, default=0),
    _column("answer_count", sa.Integer, default=0),  # on training pairs
    _column("label_count", sa.Integer, default=0),
    _column("tie_count", sa.Integer, default=0),
    sa.UniqueConstraint("run_id", "name"),
)

consent_texts = _table(
    "consent_texts",
    _column("run_id", sa.ForeignKey("runs.id")),
    _column("version", sa.Integer),
    _column("text", Text),
    sa.UniqueConstraint("run_id", "version"),
)

consents = _table(
    "consents",
    _column("rater_id", sa.ForeignKey("raters.id")),
    _column("version", sa.Integer),
    sa.UniqueConstraint("rater_id", "version"),
)

links = _table(
    "links",
    _column("rater_id", sa.ForeignKey("raters.id")),
    _column("secret_hash", Text, unique=True),
)

# Kept after expiry, so that a late answer's sides are still known.
leases = _table(
    "leases",
    _column("pair_id", sa.ForeignKey("pairs.id")),
    _column("rater_id", sa.ForeignKey("raters.id")),
    _column("swapped", sa.Boolean),
    _column("expires_at", sa.Double),
    _column("queue_position", sa.Double),  # in the rater's queue, lowest first
    sa.UniqueConstraint("pair_id", "rater_id"),
    sa.Index(None, "rater_id", "expires_at"),
)

# Append-only, like retractions. A judgment is active unless it has been retracted.
judgments = _table(
    "judgments",
    _column("pair_id", sa.ForeignKey("pairs.id")),
    _column("rater_id", sa.ForeignKey("raters.id"), index=True),
    _column("attempt", sa.Integer),  # from 0; incremented by an undo, but not by a retry
    _column("answer", Text),  # as shown: left, right, tie or cant_tell
    _column("probability", sa.Double, nullable=True),  # that the left clip is better, as shown
    _column("swapped", sa.Boolean),  # the pair's first clip was on the right
    _column("seconds", sa.Double, nullable=True),
    _column("report", Text, nullable=True),  # a note on a broken clip, with "can't tell"
    sa.UniqueConstraint("pair_id", "rater_id", "attempt"),
)

retractions = _table(
    "retractions", _column("judgment_id", sa.ForeignKey("judgments.id"), unique=True)
)

# The researcher's override of a rater's answer. The latest applies.
corrections = _table(
    "corrections",
    _column("judgment_id", sa.ForeignKey("judgments.id"), index=True),
    _column("answer", Text),  # for the sides that the rater saw
    _column("export_id", Text, nullable=True),  # if it was made in that export's spreadsheet
)

NOT_RETRACTED = ~sa.exists().where(retractions.c.judgment_id == judgments.c.id)
EFFECTIVE_ANSWER = sa.func.coalesce(
    sa.select(corrections.c.answer)
    .where(corrections.c.judgment_id == judgments.c.id)
    .order_by(corrections.c.id.desc())
    .limit(1)
    .scalar_subquery(),
    judgments.c.answer,
)

_gold_copy = pairs.alias()
# True for a training pair whose clips are also a practice or check pair.
HAS_GOLD_COPY = sa.exists().where(
    _gold_copy.c.first_clip_id == pairs.c.first_clip_id,
    (_gold_copy.c.purpose == "practice") | (_gold_copy.c.purpose == "check"),
)

jobs = _table(
    "jobs",
    _column("run_id", sa.ForeignKey("runs.id"), index=True),
    _column("clip_id", sa.ForeignKey("clips.id")),
    _column("leased_until", sa.Double, default=0),
)

metrics = _table(
    "metrics",
    _column("run_id", sa.ForeignKey("runs.id")),
    _column("step", sa.BigInteger),
    _column("metric_values", sa.JSON),
    sa.Index(None, "run_id", "step"),
)

log_entries = _table(
    "log_entries",
    _column("run_id", sa.ForeignKey("runs.id"), index=True),
    _column("kind", Text),  # command, info, warning or traceback
    _column("text", Text),
)

checkpoints = _table(
    "checkpoints",
    _column("run_id", sa.ForeignKey("runs.id"), index=True),
    _column("step", sa.BigInteger),
    _column("weights_id", sa.ForeignKey("blobs.id"), index=True),
    _column("label_count", sa.Integer),  # the `LabelSet` that its ensemble was fitted to
    _column("label_digest", Text),
    _column("true_return", sa.Double, nullable=True),  # once a sweep or report has measured it
    # The run's value when the ensemble was last reinitialized.
    _column("label_set_version", sa.Integer),
)

# Generated from a checkpoint on the dashboard's request. All of them can be regenerated.
artifacts = _table(
    "artifacts",
    _column("run_id", sa.ForeignKey("runs.id")),
    _column("kind", Text),  # episode or review
    _column("checkpoint_id", sa.Integer),  # which may since have been deleted
    _column("step", sa.BigInteger),
    _column("state", Text, default="pending", index=True),  # pending, ready or failed
    _column("worker_process", sa.JSON, nullable=True),  # the process that claimed it
    _column("claimed_at", sa.Double, default=0),
    _column("duration_seconds", sa.Double, default=0),
    _column("results", sa.JSON, default={}),
    _column("video_id", sa.ForeignKey("blobs.id"), nullable=True, index=True),
    sa.UniqueConstraint("run_id", "kind", "checkpoint_id"),
)

BLOB_REFERENCES = [
    key.parent
    for table in metadata.sorted_tables
    for key in table.foreign_keys
    if key.references(blobs)
]


def create_tables(tx: sa.Connection) -> None:
    """Create the tables of an empty database. Replaying the migrations would take half a second."""
    metadata.create_all(tx, checkfirst=False)
    column = sa.Column("version_num", sa.String(32), primary_key=True)
    (version := sa.Table("rlhf_version", sa.MetaData(), column)).create(tx)
    tx.execute(version.insert(), {"version_num": REVISION})
