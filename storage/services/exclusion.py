"""Reversibly excluding a rater's answers from training."""

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.storage.repositories import leases, pairs, raters, runs
from rlhf.storage.repositories.raters import Rater
from rlhf.storage.repositories.runs import ExclusionSnapshot
from rlhf.storage.services import budget


def set_excluded(tx: sa.Connection, rater: Rater, excluded: bool) -> None:
    """Exclude or include `rater`. The run reopens; a reversal before training restores it."""
    if rater.role == "synthetic":
        raise UserError(f"{rater.name} is the run's synthetic rater, and cannot be excluded.")
    if rater.excluded == excluded:
        return
    run = runs.get_run(tx, rater.run_id)
    snapshot = run.exclusion_snapshot or ExclusionSnapshot.model_validate(
        vars(run) | {"excluded_person_ids": _list_excluded_person_ids(tx, run.id)}
    )
    raters.update_rater(tx, rater, excluded=excluded, seen_at=0)
    leases.release_leases(tx, rater)
    pairs.recount_comparisons(tx, run.id)
    if not rater.label_count:
        return
    if snapshot.excluded_person_ids == _list_excluded_person_ids(tx, run.id):
        restored = snapshot.model_dump(exclude={"excluded_person_ids"})
        runs.update_run(tx, run.id, **restored, exclusion_snapshot=None)
        return
    stored_snapshot = None if run.trainer else snapshot.model_dump()
    runs.update_run(
        tx, run.id, label_set_version=run.label_set_version + 1, exclusion_snapshot=stored_snapshot
    )
    budget.extend_steps_for_labels(tx, run.id, rater.label_count)


def _list_excluded_person_ids(tx: sa.Connection, run_id: int) -> list[str]:
    return sorted(
        r.person_id for r in raters.list_raters(tx, run_id) if r.excluded and r.label_count
    )
