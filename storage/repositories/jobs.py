"""The video rendering queue. A job is leased, then deleted in the transaction of its result."""

import time
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from rlhf.storage.schema import jobs

# A dead worker's job waits this long. If a slow worker's job runs twice, the first video is kept.
_LEASE_SECONDS = 15


class Job(NamedTuple):
    id: int
    clip_id: int


def add_job(tx: sa.Connection, run_id: int, clip_id: int) -> None:
    tx.execute(jobs.insert(), {"run_id": run_id, "clip_id": clip_id})


def add_missing_jobs(tx: sa.Connection, run_id: int, clip_ids: Collection[int]) -> None:
    queued_ids = tx.scalars(sa.select(jobs.c.clip_id).filter_by(run_id=run_id)).all()
    for clip_id in sorted({*clip_ids} - {*queued_ids}):
        add_job(tx, run_id, clip_id)


def list_run_ids_with_jobs(tx: sa.Connection) -> list[int]:
    query = sa.select(jobs.c.run_id).where(jobs.c.leased_until < time.time())
    return list(tx.scalars(query.distinct().order_by(jobs.c.run_id)))


def has_stalled_jobs(tx: sa.Connection, run_id: int) -> bool:
    """Return whether a job has waited a full lease period, and no job is leased."""
    columns = sa.func.min(jobs.c.created_at), sa.func.max(jobs.c.leased_until)
    oldest, leased_until = tx.execute(sa.select(*columns).filter_by(run_id=run_id)).one()
    return oldest is not None and max(oldest + _LEASE_SECONDS, leased_until) < time.time()


def claim_job(tx: sa.Connection, run_id: int) -> Job | None:
    """Lease and return the run's oldest available job."""
    now = time.time()
    available = jobs.c.run_id == run_id, jobs.c.leased_until < now
    oldest = sa.select(sa.func.min(jobs.c.id)).where(*available).scalar_subquery()
    claim = (
        jobs.update()
        .where(jobs.c.id == oldest, *available)
        .values(leased_until=now + _LEASE_SECONDS)
    )
    row = tx.execute(claim.returning(jobs.c.id, jobs.c.clip_id)).first()
    return Job(*row) if row else None


def complete_job(tx: sa.Connection, job: Job) -> bool:
    """Delete the job. Return False if another worker already has."""
    return bool(tx.execute(jobs.delete().where(jobs.c.id == job.id)).rowcount)


def release_jobs(tx: sa.Connection, run_id: int) -> None:
    tx.execute(jobs.update().where(jobs.c.run_id == run_id).values(leased_until=0))
