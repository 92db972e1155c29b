"""Episode videos and reward reviews: requested by the dashboard, generated from a checkpoint."""

import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from rlhf.core.process import Process
from rlhf.storage.repositories import blobs, checkpoints
from rlhf.storage.schema import artifacts

ArtifactKind = Literal["episode", "review"]

_CLAIM_TIMEOUT_SECONDS = 900  # after which a remote or suspended worker counts as dead


class Artifact(NamedTuple):
    id: int
    run_id: int
    kind: ArtifactKind
    checkpoint_id: int
    step: int
    state: str
    results: dict[str, Any]
    video_id: int | None
    claimed_at: float
    duration_seconds: float


_FIELDS = [artifacts.c[name] for name in Artifact._fields]


def list_artifacts(tx: sa.Connection, run_id: int, kind: ArtifactKind) -> list[Artifact]:
    query = sa.select(*_FIELDS).filter_by(run_id=run_id, kind=kind).order_by("checkpoint_id")
    return [Artifact(*row) for row in tx.execute(query)]


def request_artifacts(
    tx: sa.Connection,
    run_id: int,
    kind: ArtifactKind,
    entries: Iterable[checkpoints.CheckpointEntry],
) -> None:
    """Add a pending artifact for each checkpoint that has none, or only a failed one."""
    for entry in entries:
        key = {"run_id": run_id, "kind": kind, "checkpoint_id": entry.id}
        tx.execute(artifacts.delete().filter_by(**key, state="failed"))
        if not tx.scalar(sa.select(artifacts.c.id).filter_by(**key)):
            tx.execute(artifacts.insert(), key | {"step": entry.step})


def find_next_pending(tx: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Artifact | None:
    """Return the next unclaimed artifact: reviews, which are quick, then the latest episode."""
    query = sa.select(artifacts.c.worker_process, *_FIELDS).filter_by(state="pending")
    order = artifacts.c.kind.desc(), artifacts.c.checkpoint_id.desc()
    for worker, *fields in tx.execute(query.where(*conditions).order_by(*order)).all():
        artifact = Artifact(*fields)
        if not (
            worker
            and Process(**worker).is_alive(
                time.time() - artifact.claimed_at > _CLAIM_TIMEOUT_SECONDS
            )
        ):
            return artifact
    return None


def claim_artifact(tx: sa.Connection) -> Artifact | None:
    """Assign the next pending artifact to this process, and return it."""
    if artifact := find_next_pending(tx):
        _update_artifact(
            tx, artifact, worker_process=asdict(Process.get_current()), claimed_at=time.time()
        )
    return artifact


def complete_artifact(
    tx: sa.Connection, artifact: Artifact, results: dict[str, Any], video: bytes | None
) -> None:
    """Store the results. Delete earlier reviews, or earlier episodes of deleted checkpoints."""
    seconds = time.time() - artifacts.c.claimed_at
    if (
        _update_artifact(tx, artifact, state="ready", results=results, duration_seconds=seconds)
        and video
    ):
        _update_artifact(tx, artifact, video_id=blobs.add_blob(tx, video))
    retained_ids = {
        entry.id
        for entry in checkpoints.list_checkpoints(tx, artifact.run_id)
        if artifact.kind == "episode"
    }
    for previous in list_artifacts(tx, artifact.run_id, artifact.kind):
        if (
            previous.checkpoint_id < artifact.checkpoint_id
            and previous.checkpoint_id not in retained_ids
        ):
            delete_artifact(tx, previous)


def fail_artifact(tx: sa.Connection, artifact: Artifact, cause: str) -> None:
    _update_artifact(tx, artifact, state="failed", results={"error": cause})


def fail_abandoned_artifact(tx: sa.Connection, cause: str) -> None:
    """Fail the next pending artifact that a dead worker had claimed."""
    if artifact := find_next_pending(tx, artifacts.c.claimed_at > 0):
        fail_artifact(tx, artifact, cause)


def delete_artifact(tx: sa.Connection, artifact: Artifact) -> None:
    tx.execute(artifacts.delete().filter_by(id=artifact.id))
    if artifact.video_id:
        blobs.delete_blob(tx, artifact.video_id)


def find_episode_video(tx: sa.Connection, run_id: int, checkpoint_id: int) -> bytes | None:
    key = {"run_id": run_id, "kind": "episode", "checkpoint_id": checkpoint_id}
    video_id = tx.scalar(sa.select(artifacts.c.video_id).filter_by(**key))
    return None if video_id is None else blobs.get_blob(tx, video_id)


def _update_artifact(tx: sa.Connection, artifact: Artifact, **values: Any) -> bool:
    return bool(tx.execute(artifacts.update().filter_by(id=artifact.id).values(values)).rowcount)
