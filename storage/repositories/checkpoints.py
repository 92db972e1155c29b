"""Checkpoints. A run retains its two latest, and the first in each decile of its steps."""

import logging
from typing import NamedTuple

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.provenance import NO_LABELS, LabelSet
from rlhf.storage.errors import CorruptDataError
from rlhf.storage.repositories import blobs, metrics, runs
from rlhf.storage.schema import checkpoints


class Checkpoint(NamedTuple):
    step: int
    weights: bytes
    label_set_version: int = 0
    label_set: LabelSet = NO_LABELS  # the labels that its ensemble was fitted to


class CheckpointEntry(NamedTuple):
    id: int
    step: int


def insert_checkpoint(tx: sa.Connection, run_id: int, checkpoint: Checkpoint) -> None:
    step, weights, version, (count, digest) = checkpoint
    values: dict[str, object] = {"run_id": run_id, "step": step}
    values |= {"label_set_version": version, "label_count": count, "label_digest": digest}
    tx.execute(checkpoints.insert(), values | {"weights_id": blobs.add_blob(tx, weights)})


def add_checkpoint(
    tx: sa.Connection, run_id: int, checkpoint: Checkpoint, total_steps: int
) -> None:
    """Insert `checkpoint`, and delete the checkpoints that are no longer retained."""
    insert_checkpoint(tx, run_id, checkpoint)
    entries = list_checkpoints(tx, run_id)
    for entry in {*entries[:-2]} - {*select_milestones(entries, total_steps)}:
        _delete_checkpoint(tx, entry)


def list_checkpoints(tx: sa.Connection, run_id: int) -> list[CheckpointEntry]:
    """Return the run's checkpoints, oldest first."""
    query = sa.select(checkpoints.c.id, checkpoints.c.step).filter_by(run_id=run_id)
    return [CheckpointEntry(*row) for row in tx.execute(query.order_by(checkpoints.c.id))]


def compute_decile(step: int, total_steps: int) -> int:
    return 10 * step // total_steps


def select_milestones(entries: list[CheckpointEntry], total_steps: int) -> list[CheckpointEntry]:
    """Return the first of `entries` in each decile of `total_steps`."""
    by_decile = {compute_decile(entry.step, total_steps): entry for entry in reversed(entries)}
    return sorted(by_decile.values())


def find_checkpoint(tx: sa.Connection, checkpoint_id: int) -> Checkpoint | None:
    """Return the checkpoint, or None if it was deleted. Raises `CorruptDataError`."""
    row = tx.execute(checkpoints.select().filter_by(id=checkpoint_id)).first()
    if row is None:
        return None
    try:
        weights = blobs.get_blob(tx, row.weights_id)
    except CorruptDataError:
        raise CorruptDataError(f"The checkpoint at step {row.step:,} is damaged.") from None
    label_set = LabelSet(row.label_count, row.label_digest)
    return Checkpoint(row.step, weights, row.label_set_version, label_set)


def find_intact_checkpoint(tx: sa.Connection, entry: CheckpointEntry) -> Checkpoint | None:
    """Like `find_checkpoint`, but log a warning and return None for a corrupt one."""
    try:
        return find_checkpoint(tx, entry.id)
    except CorruptDataError as error:
        logging.getLogger("rlhf").warning(f"{error} It is skipped.")
        return None


def resolve_checkpoint(tx: sa.Connection, reference: str) -> tuple[runs.Run, Checkpoint]:
    """Return the run and its latest checkpoint for "RUN", or the nearest one for "RUN@STEP"."""
    name, _, step = reference.rpartition("@")
    step = step.replace(",", "").replace("_", "")
    if not (name and step.isdecimal()) or reference in {run.name for run in runs.list_runs(tx)}:
        name, step = reference, ""
    run = runs.get_run_by_name(tx, name)
    entries = list_checkpoints(tx, run.id)[::-1]
    if step:
        entries.sort(key=lambda entry: abs(entry.step - int(step[:18])))
    try:
        checkpoint = find_checkpoint(tx, entries[0].id) if entries else None
    except CorruptDataError as error:  # a fallback would report another checkpoint's results
        raise CorruptDataError(
            f"{error} `rlhf resume` continues from the latest intact one."
        ) from None
    if checkpoint is None:
        raise UserError(f"{run.name!r} has not saved an agent yet. Continue it with `rlhf resume`.")
    if step and checkpoint.step != int(step[:18]):
        logging.getLogger("rlhf").warning(
            f"The checkpoint nearest {reference} is at step {checkpoint.step:,}."
        )
    return run, checkpoint


def rewind_run(tx: sa.Connection, run_id: int) -> Checkpoint | None:
    """Reset the run's steps and metrics to its latest intact checkpoint, and return that.

    Later, corrupt checkpoints are deleted. Judgments are kept.
    """
    checkpoint = None
    for entry in list_checkpoints(tx, run_id)[::-1]:
        if checkpoint := find_intact_checkpoint(tx, entry):
            break
        _delete_checkpoint(tx, entry)
    run, step = runs.get_run(tx, run_id), checkpoint.step if checkpoint else 0
    if not (checkpoint or run.settings.fit_updates or run.settings.reward == "true"):
        raise CorruptDataError(
            "This run's frozen reward has no intact checkpoint. Start a new run."
        )
    runs.update_run(tx, run_id, steps=step)
    if step < run.steps and run.status == "finished":
        runs.update_run(tx, run_id, status="stopped")
    metrics.delete_metrics_after(tx, run_id, step)
    return checkpoint


def get_true_return(tx: sa.Connection, entry: CheckpointEntry) -> float | None:
    """Return the checkpoint's true return, or None if no report has measured it."""
    value: float | None = tx.scalar(sa.select(checkpoints.c.true_return).filter_by(id=entry.id))
    return value


def set_true_return(tx: sa.Connection, entry: CheckpointEntry, true_return: float) -> None:
    tx.execute(checkpoints.update().filter_by(id=entry.id).values(true_return=true_return))


def _delete_checkpoint(tx: sa.Connection, entry: CheckpointEntry) -> None:
    delete = checkpoints.delete().where(checkpoints.c.id == entry.id)
    blobs.delete_blob(tx, tx.execute(delete.returning(checkpoints.c.weights_id)).scalar_one())
