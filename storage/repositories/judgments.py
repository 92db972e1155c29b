"""Recording, retracting and correcting judgments, and the labels derived from them."""

from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

from rlhf.core.answer import Answer, Label, to_preference
from rlhf.core.errors import UserError
from rlhf.storage import schema
from rlhf.storage.repositories import leases
from rlhf.storage.repositories.pairs import recount_comparisons
from rlhf.storage.repositories.raters import Rater
from rlhf.storage.schema import (
    EFFECTIVE_ANSWER,
    HAS_GOLD_COPY,
    NOT_RETRACTED,
    corrections,
    judgments,
    pairs,
    raters,
    retractions,
)


class LabelCounts(NamedTuple):
    """Counts of active judgments on training pairs, by raters who are not excluded."""

    answers: int  # "can't tell" included
    labels: int
    ties: int


class Judgment(NamedTuple):
    """An active (not retracted) judgment, with its pair's fields."""

    id: int
    rater_id: int
    excluded: bool
    pair_id: int
    pair_number: int
    first_clip_id: int
    second_clip_id: int
    purpose: str
    selection: str
    predicted: float | None
    expected: float | None
    comparison_id: int | None
    seconds: float | None
    report: str | None
    answer: Answer
    probability: float | None  # that the left clip is better, if a rater function gave one
    swapped: bool
    effective_answer: Answer  # after any correction

    @property
    def preference(self) -> float | None:
        """The rater's own answer as 1, 0 or 0.5 for the first clip; None for "can't tell"."""
        return None if self.answer == Answer.CANT_TELL else to_preference(self.answer, self.swapped)

    @property
    def is_scored(self) -> bool:
        """Whether it counts toward the rater's accuracy on check pairs."""
        return self.purpose == "check" and self.expected is not None and self.report is None

    @property
    def target(self) -> float | None:
        """The training target: `probability` unless corrected, else the effective answer's."""
        if self.effective_answer == Answer.CANT_TELL:
            return None
        if self.probability is None or self.effective_answer != self.answer:
            return to_preference(self.effective_answer, self.swapped)
        return 1 - self.probability if self.swapped else self.probability


def record_judgment(
    tx: sa.Connection,
    rater: Rater,
    pair_id: int,
    attempt: int,
    answer: Answer,
    seconds: float | None,
    report: str | None = None,
    *,
    probability: float | None = None,
) -> None:
    """Store an answer to a pair that `rater` has leased, even after expiry. Idempotent.

    `probability`, that the left clip is better, replaces `answer` as the training target. Raises
    `UserError` if the rater has given another answer for the same clips.
    """
    if probability is not None and not 0 <= probability <= 1:
        raise UserError(f"probability cannot be {probability}. Use a number from 0 to 1.")
    key = {"pair_id": pair_id, "rater_id": rater.id}
    swapped = tx.scalar(_SELECT_SWAPPED, key)
    if swapped is None:
        raise UserError("That pair was not shown to you.")
    attempts = tx.execute(_SELECT_ATTEMPTS, key).all()
    if attempt < len(attempts) and attempts[attempt].answer == answer:
        return
    if attempt != len(attempts) or any(active for _, active in attempts):
        raise UserError("You have already answered that pair, and that answer was kept.")
    if tx.scalar(_SELECT_JUDGED_COPY, key):
        raise UserError("You have already answered for those clips, and that answer was kept.")
    values = {"attempt": attempt, "answer": answer.value, "swapped": swapped, "seconds": seconds}
    tx.execute(judgments.insert(), key | values | {"report": report, "probability": probability})
    leases.release_lease(tx, rater, pair_id)
    _update_counts(tx, rater, pair_id, answer, 1)


def add_imported_judgment(
    tx: sa.Connection, rater: Rater, pair_number: int, answer: Answer, swapped: bool
) -> None:
    """Store an answer to a training pair without a lease. `rater` must have no active one."""
    pair_id = tx.scalar(sa.select(pairs.c.id).filter_by(run_id=rater.run_id, number=pair_number))
    key = {"pair_id": pair_id, "rater_id": rater.id}
    attempt = tx.scalar(sa.select(sa.func.count()).select_from(judgments).filter_by(**key))
    tx.execute(
        judgments.insert(), key | {"attempt": attempt, "answer": answer.value, "swapped": swapped}
    )
    update_rater_counts(tx, rater.id, "training", answer, 1)


def find_undoable_judgment_id(tx: sa.Connection, rater: Rater) -> int | None:
    """Return the latest judgment's id, or None if it is a label and labeling has finished."""
    row = tx.execute(_SELECT_LATEST, {"rater": rater.id}).first()
    return int(row.id) if row and not row.is_final else None


def retract_judgment(tx: sa.Connection, rater: Rater, judgment_id: int) -> None:
    """Undo a judgment and reopen its pair. Idempotent."""
    query = _SELECT_BY_RATER.where(judgments.c.id == judgment_id)
    row = tx.execute(query, {"rater": rater.id}).first()
    if row and row.is_final:
        raise UserError("Labeling has finished, so that answer cannot be undone.")
    if row:
        tx.execute(retractions.insert(), {"judgment_id": judgment_id})
        _update_counts(tx, rater, row.pair_id, row.answer, -1)
        leases.move_to_front(tx, rater, row.pair_id)


def correct_judgment(
    tx: sa.Connection, run_id: int, judgment_id: int, answer: Answer, export_id: str | None = None
) -> bool:
    """Override a training judgment's answer from the next fit on. Return whether it changed."""
    judgment = next(iter(list_judgments(tx, run_id, judgments.c.id == judgment_id)), None)
    if judgment is None or judgment.purpose != "training":
        raise UserError("Only a training pair's answer that was not undone can be corrected.")
    if judgment.effective_answer == answer:
        return False
    values = {"judgment_id": judgment_id, "answer": answer.value, "export_id": export_id}
    tx.execute(corrections.insert(), values)
    for counted_answer, delta in (judgment.effective_answer, -1), (answer, 1):
        update_rater_counts(tx, judgment.rater_id, judgment.purpose, counted_answer, delta)
    return True


def count_labels(tx: sa.Connection, run_id: int) -> LabelCounts:
    return LabelCounts(*tx.execute(_SUM_COUNTS, {"run": run_id}).one())


def count_labels_by_run(tx: sa.Connection) -> dict[int, int]:
    query = sa.select(raters.c.run_id, sa.func.sum(raters.c.label_count)).where(~raters.c.excluded)
    return {run_id: count for run_id, count in tx.execute(query.group_by(raters.c.run_id))}


def list_judgments(
    tx: sa.Connection, run_id: int, *conditions: sa.ColumnElement[bool]
) -> list[Judgment]:
    p, j = pairs.c, judgments.c
    query = (
        sa.select(j.id, j.rater_id, raters.c.excluded)
        .add_columns(p.id, p.number, p.first_clip_id, p.second_clip_id)
        .add_columns(p.purpose, p.selection, p.predicted, p.expected, p.comparison_id)
        .add_columns(j.seconds, j.report, j.answer, j.probability, j.swapped, EFFECTIVE_ANSWER)
        .select_from(judgments.join(pairs).join(raters, raters.c.id == j.rater_id))
        .where(p.run_id == run_id, NOT_RETRACTED, *conditions)
    )
    return [Judgment(*row) for row in tx.execute(query.order_by(j.id))]


def list_pair_judgments(tx: sa.Connection, run_id: int, pair_numbers: list[int]) -> list[Judgment]:
    """Return the standing judgments on the given pairs, without those of excluded raters."""
    return list_judgments(tx, run_id, pairs.c.number.in_(pair_numbers), ~raters.c.excluded)


def list_corrected_judgments(tx: sa.Connection, run_id: int) -> list[Judgment]:
    """Return the judgments whose effective answer is not the rater's, latest first."""
    is_corrected = judgments.c.id.in_(sa.select(corrections.c.judgment_id))
    corrected = list_judgments(tx, run_id, is_corrected)
    return [each for each in reversed(corrected) if each.effective_answer != each.answer]


def list_labels(tx: sa.Connection, run_id: int) -> list[Label]:
    """Return the run's training set, in the order of its judgments."""
    return extract_labels(list_judgments(tx, run_id))


def extract_labels(run_judgments: list[Judgment]) -> list[Label]:
    """Return the labels among `run_judgments`: usable training answers of included raters."""
    return [
        Label(each.pair_number, each.first_clip_id, each.second_clip_id, target, each.rater_id)
        for each in run_judgments
        if each.purpose == "training" and not each.excluded and (target := each.target) is not None
    ]


def _update_counts(
    tx: sa.Connection, rater: Rater, pair_id: int, answer: Answer, delta: int
) -> None:
    """Add `delta` to the denormalized counts of the pair and the rater."""
    purpose = tx.execute(_build_pair_update(delta), {"pair": pair_id}).scalar_one()
    if purpose == "comparison":
        recount_comparisons(tx, rater.run_id, pairs.c.id == pair_id)
    update_rater_counts(tx, rater.id, purpose, answer, delta)


def update_rater_counts(
    tx: sa.Connection, rater_id: int, purpose: str, answer: Answer, delta: int
) -> None:
    tx.execute(_build_rater_update(purpose, answer, delta), {"rater": rater_id})


@cache
def _build_pair_update(delta: int) -> sa.Executable:
    remaining = pairs.c.remaining_answers - delta
    withdrawn = (pairs.c.purpose == "training") & HAS_GOLD_COPY
    reopened = [(withdrawn, "retired"), (remaining > 0, "open")] if delta < 0 else []
    state = sa.case((remaining <= 0, "answered"), *reopened, else_=pairs.c.state)
    update = pairs.update().where(pairs.c.id == sa.bindparam("pair"))
    return update.values(remaining_answers=remaining, state=state).returning(pairs.c.purpose)


@cache
def _build_rater_update(purpose: str, answer: Answer, delta: int) -> sa.Executable:
    training = purpose == "training"
    counts = {
        raters.c.completed_count: purpose != "practice",
        raters.c.check_count: purpose == "check",
        raters.c.answer_count: training,
        raters.c.label_count: training and answer != Answer.CANT_TELL,
        raters.c.tie_count: training and answer == Answer.TIE,
    }
    values = {column: column + delta * counted for column, counted in counts.items()}
    return raters.update().where(raters.c.id == sa.bindparam("rater")).values(values)


# Module-level, since every request of the rating page executes them.
_KEY = {name: sa.bindparam(name, type_=sa.Integer) for name in ("pair_id", "rater_id")}
_SELECT_SWAPPED = sa.select(schema.leases.c.swapped).filter_by(**_KEY)
_SELECT_ATTEMPTS = (
    sa.select(judgments.c.answer, NOT_RETRACTED).filter_by(**_KEY).order_by(judgments.c.attempt)
)
_SELECT_JUDGED_COPY = sa.select(pairs.c.id).where(
    pairs.c.id == _KEY["pair_id"], leases.has_judged_copy(_KEY["rater_id"])
)
_IS_FINAL = (pairs.c.purpose == "training") & (
    (schema.runs.c.status == "finished") | schema.runs.c.finish_snapshot.is_not(None)
)
_SELECT_BY_RATER = (
    sa.select(judgments.c.id, judgments.c.pair_id)
    .add_columns(EFFECTIVE_ANSWER.label("answer"), _IS_FINAL.label("is_final"))
    .select_from(judgments.join(pairs).join(schema.runs))
    .where(judgments.c.rater_id == sa.bindparam("rater"))
    .where(NOT_RETRACTED, pairs.c.purpose != "practice")
)
_SELECT_LATEST = _SELECT_BY_RATER.order_by(judgments.c.id.desc()).limit(1)
_COUNT_COLUMNS = raters.c.answer_count, raters.c.label_count, raters.c.tie_count
_SUM_COUNTS = sa.select(*(sa.func.coalesce(sa.func.sum(c), 0) for c in _COUNT_COLUMNS)).where(
    raters.c.run_id == sa.bindparam("run"), ~raters.c.excluded
)
