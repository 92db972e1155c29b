"""Which artifacts the dashboard requests, and when."""

import time

from rlhf.storage.database import Database
from rlhf.storage.repositories import artifacts, checkpoints
from rlhf.storage.repositories.artifacts import Artifact, ArtifactKind
from rlhf.storage.repositories.runs import Run

_COOLDOWN_FACTOR = 20  # times an artifact's duration, before the next is requested


def request_due_artifacts(
    db: Database, run: Run, kind: ArtifactKind, is_page_load: bool
) -> list[Artifact]:
    """Request missing artifacts of `kind`, and return all of that kind in checkpoint order.

    A page load requests the latest checkpoint's. During training, the others are throttled.
    """
    with db.read() as tx:
        entries = checkpoints.list_checkpoints(tx, run.id)
        existing = artifacts.list_artifacts(tx, run.id, kind)
    if not entries or (kind == "episode" and not run.has_agent):
        return existing
    milestones = checkpoints.select_milestones(entries, run.schedule.steps)
    is_idle = not run.trainer or run.status == "finished" or run.control_request == "pause"
    is_empty = kind == "review" and all(a.state == "ready" and not a.results for a in existing)
    is_stale = not existing or existing[-1].checkpoint_id < milestones[-1].id
    due = entries[-1:] if is_page_load or is_idle or is_empty or is_stale else []
    due += milestones[::-1] if kind == "episode" else []
    known_ids = {a.checkpoint_id for a in existing if not (is_page_load and a.state == "failed")}
    missing = [entry for entry in due if entry.id not in known_ids]
    if not is_idle:
        is_urgent = is_page_load and entries[-1] in missing
        missing = missing[:1] if is_urgent or all(map(_is_cooldown_over, existing)) else []
    if not missing:
        return existing
    with db.write(run.id) as tx:
        artifacts.request_artifacts(tx, run.id, kind, missing)
        return artifacts.list_artifacts(tx, run.id, kind)


def request_latest_episode(db: Database, run: Run) -> Artifact | None:
    """Return the latest rendered episode. After the cooldown, request the latest checkpoint's."""
    with db.read() as tx:
        latest = checkpoints.list_checkpoints(tx, run.id)[-1:]
        existing = artifacts.list_artifacts(tx, run.id, "episode")
    is_missing = (
        run.has_agent and latest and all(each.checkpoint_id < latest[0].id for each in existing)
    )
    if is_missing and all(map(_is_cooldown_over, existing)):
        with db.write(run.id) as tx:
            artifacts.request_artifacts(tx, run.id, "episode", latest)
    return next((each for each in reversed(existing) if each.state == "ready"), None)


def _is_cooldown_over(artifact: Artifact) -> bool:
    end_time = artifact.claimed_at + _COOLDOWN_FACTOR * artifact.duration_seconds
    return artifact.state != "pending" and time.time() > end_time
