"""Clips and their videos."""

from collections.abc import Collection

import sqlalchemy as sa

from rlhf.core.clip_format import decode_clip
from rlhf.core.transitions import Transitions
from rlhf.storage.database import Database
from rlhf.storage.errors import RunDeletedError
from rlhf.storage.repositories import blobs, jobs
from rlhf.storage.schema import clips

# Module-level, since building these statements takes longer than executing them.
_SELECT_ARRAYS_ID = sa.select(clips.c.arrays_id).where(clips.c.id == sa.bindparam("clip"))
_SELECT_END_FRACTIONS = sa.select(clips.c.id, clips.c.end_fraction).where(
    clips.c.id.in_(sa.bindparam("clips", expanding=True)), clips.c.video_id.is_not(None)
)
_INSERT = clips.insert().returning(clips.c.id)


def add_clip(
    tx: sa.Connection, run_id: int, clip: bytes, kind: str, agent_step: int, *, with_video: bool
) -> int:
    """Store a serialized clip and return its id. `with_video` also queues a rendering job."""
    clip_id = _insert_clip(tx, run_id, clip, kind, agent_step)
    if with_video:
        jobs.add_job(tx, run_id, clip_id)
    return clip_id


def add_rendered_clip(
    tx: sa.Connection,
    run_id: int,
    arrays: bytes,
    video: bytes,
    end_fraction: float | None = None,
    *,
    kind: str,
    agent_step: int,
) -> int:
    """Store a serialized clip with its video, and return its id."""
    clip_id = _insert_clip(tx, run_id, arrays, kind, agent_step)
    set_video(tx, clip_id, video, end_fraction)
    return clip_id


def read_clip(tx: sa.Connection, clip_id: int) -> bytes:
    """Return the clip, serialized."""
    if (blob_id := tx.scalar(_SELECT_ARRAYS_ID, {"clip": clip_id})) is None:
        raise RunDeletedError  # clips are deleted only with their run
    return blobs.get_blob(tx, blob_id)


def load_clip(tx: sa.Connection, clip_id: int) -> Transitions:
    return decode_clip(read_clip(tx, clip_id))


def fetch_clip(db: Database, clip_id: int) -> Transitions:
    """As `load_clip`, in a short transaction of its own."""
    with db.read() as tx:
        data = read_clip(tx, clip_id)
    return decode_clip(data)


def set_video(
    tx: sa.Connection, clip_id: int, video: bytes, end_fraction: float | None = None
) -> None:
    """Store the clip's video, unless it already has one."""
    unrendered = clips.c.id == clip_id, clips.c.video_id.is_(None)
    if tx.scalar(sa.select(clips.c.id).where(*unrendered)):
        values = {"video_id": blobs.add_blob(tx, video), "end_fraction": end_fraction}
        tx.execute(clips.update().where(*unrendered).values(values))


def compute_end_fraction(clip: Transitions) -> float | None:
    """Return the share of the clip's steps before its episode ended, or None if that is all."""
    return 1 - float(clip.absorbing.mean()) if clip.absorbing.any() else None


def get_end_fractions(tx: sa.Connection, clip_ids: Collection[int]) -> dict[int, float | None]:
    """Return the `end_fraction` of those of `clip_ids` that have a video."""
    rows = tx.execute(_SELECT_END_FRACTIONS, {"clips": [*clip_ids]})
    return {clip_id: fraction for clip_id, fraction in rows}


def find_video(tx: sa.Connection, run_id: int, clip_id: int) -> bytes | None:
    conditions = clips.c.id == clip_id, clips.c.run_id == run_id
    video_id = tx.scalar(sa.select(clips.c.video_id).where(*conditions))
    return None if video_id is None else blobs.get_blob(tx, video_id)


def list_unrendered_clip_ids(tx: sa.Connection, run_id: int) -> list[int]:
    query = sa.select(clips.c.id).where(clips.c.run_id == run_id, clips.c.video_id.is_(None))
    return list(tx.scalars(query))


def find_latest_episode_id(tx: sa.Connection, run_id: int) -> int | None:
    """Return the clip id of the run's latest episode, or None until that has a video."""
    query = clips.select().where(clips.c.run_id == run_id, clips.c.kind == "episode")
    row = tx.execute(query.order_by(clips.c.id.desc()).limit(1)).first()
    return int(row.id) if row and row.video_id else None


def _insert_clip(tx: sa.Connection, run_id: int, arrays: bytes, kind: str, agent_step: int) -> int:
    arrays_id = blobs.add_blob(tx, arrays)
    values = {"run_id": run_id, "kind": kind, "agent_step": agent_step, "arrays_id": arrays_id}
    return int(tx.execute(_INSERT, values).scalar_one())
