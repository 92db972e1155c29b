"""Changing a run's budgets, from the command line or from the rater's page."""

from dataclasses import asdict, replace

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.schedule import LabelSchedule
from rlhf.core.settings import validate_settings
from rlhf.storage.repositories import judgments, pairs, runs


def increase_budget(
    tx: sa.Connection, run_id: int, labels: int | None = None, steps: int | None = None
) -> None:
    """Increase the run's total `labels` or `steps`. Raises `UserError` for a decrease.

    More labels also add steps, unless `steps` is beyond the run's current step.
    """
    run = runs.get_run(tx, run_id)
    schedule = run.schedule
    if labels is not None and run.settings.reward == "true":
        raise UserError("A true-reward run takes no labels. Raise --steps instead.")
    if run.settings.rater == "none" and labels not in (None, schedule.labels):
        raise UserError("This run has no rater. For more labels, train with --labels-from it.")
    more_steps = steps is not None and steps > run.steps
    labels = _validate_total("labels", labels, schedule.labels)
    steps = _validate_total("steps", steps, schedule.steps)
    if labels > schedule.labels and not more_steps:
        # New labels are useless without more steps to train on them.
        added_steps = schedule.compute_steps_for_labels(labels - schedule.labels, run.settings)
        steps = max(run.steps, schedule.steps) + added_steps
    if (labels, steps) != (schedule.labels, schedule.steps):
        runs.update_run(tx, run_id, exclusion_snapshot=None)
        _reschedule(tx, run, labels, steps)


def extend_steps_for_labels(tx: sa.Connection, run_id: int, changed_labels: int) -> None:
    """Ensure that enough steps remain to train on `changed_labels` added or removed labels."""
    run = runs.get_run(tx, run_id)
    required_steps = run.steps + run.schedule.compute_steps_for_labels(changed_labels, run.settings)
    if run.steps and run.settings.fit_updates and required_steps > run.schedule.steps:
        _reschedule(tx, run, run.schedule.labels, required_steps)


def stop_labeling(tx: sa.Connection, run_id: int) -> None:
    """Cut the label budget to the current count. The agent still takes its remaining steps."""
    labels = judgments.count_labels(tx, run_id).labels
    if not labels:
        raise UserError("There is nothing to learn from yet: no pair has a left, right or tie.")
    schedule = runs.get_run(tx, run_id).schedule.limit_labels(labels)
    runs.update_run(tx, run_id, schedule=asdict(schedule), exclusion_snapshot=None)
    pairs.retire_open_pairs(tx, run_id)


def finish_labeling(tx: sa.Connection, run_id: int) -> None:
    """As `stop_labeling`, but `resume_labeling` can reverse it. Idempotent."""
    if (run := runs.get_run(tx, run_id)).finish_snapshot:
        return
    if run.status == "finished":
        raise UserError("The run has finished.")
    stop_labeling(tx, run_id)
    snapshot = runs.FinishSnapshot(schedule=run.schedule, steps=run.steps)
    runs.update_run(tx, run_id, finish_snapshot=snapshot.model_dump())


def resume_labeling(tx: sa.Connection, run_id: int) -> None:
    """Restore the schedule where `finish_labeling` left it, by adding the steps taken since."""
    if snapshot := (run := runs.get_run(tx, run_id)).finish_snapshot:
        schedule, added = snapshot.schedule, max(0, run.steps - snapshot.steps)
        steps, start_steps = schedule.steps + added, schedule.start_steps + added
        runs.update_run(tx, run_id, exclusion_snapshot=None)
        _store_schedule(tx, run, replace(schedule, steps=steps, start_steps=start_steps))


def delay_schedule(tx: sa.Connection, run_id: int, step: int) -> None:
    """Start the label and learning-rate schedules at `step`, that of the first update."""
    schedule = runs.get_run(tx, run_id).schedule
    if schedule.start_steps < step < schedule.steps:
        runs.update_run(tx, run_id, schedule=asdict(replace(schedule, start_steps=step)))


def _reschedule(tx: sa.Connection, run: runs.Run, labels: int, steps: int) -> None:
    counts = judgments.count_labels(tx, run.id)
    schedule = run.schedule.extend_budget(labels, steps, counts.labels, counts.answers, run.steps)
    _store_schedule(tx, run, schedule)


def _store_schedule(tx: sa.Connection, run: runs.Run, schedule: LabelSchedule) -> None:
    status = "running" if run.trainer else "stopped"
    runs.update_run(
        tx, run.id, schedule=asdict(schedule), status=status, activity="", finish_snapshot=None
    )


def _validate_total(name: str, requested: int | None, current: int) -> int:
    if requested is None:
        return current
    total: int = getattr(validate_settings({name: requested}), name)
    if total < current:
        raise UserError(f"--{name} is a total and can only increase: this run's is {current:,}.")
    return total
