"""The clip pairs of a run, and how many answers each still needs."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from rlhf.storage import schema
from rlhf.storage.repositories import clips, raters
from rlhf.storage.repositories.runs import Run
from rlhf.storage.schema import HAS_GOLD_COPY, NOT_RETRACTED, judgments, leases, pairs

_IS_TRAINING = pairs.c.purpose == "training"
_IS_ANSWERED = sa.exists().where(judgments.c.pair_id == pairs.c.id, NOT_RETRACTED)


class Query(NamedTuple):
    number: int
    clips: tuple[bytes, bytes]  # serialized
    selection: str
    predicted: float | None
    answer_count: int = 1


def add_training_pair(
    tx: sa.Connection, run_id: int, query: Query, agent_step: int, *, with_videos: bool
) -> None:
    """Store `query` and its two clips. `with_videos` also queues their rendering."""
    first, second = (
        clips.add_clip(tx, run_id, query.clips[side], "pair", agent_step, with_video=with_videos)
        for side in (0, 1)
    )
    values = {
        "run_id": run_id,
        "number": query.number,
        "first_clip_id": first,
        "second_clip_id": second,
        "selection": query.selection,
        "agent_step": agent_step,
        "predicted": query.predicted,
        "remaining_answers": query.answer_count,
    }
    tx.execute(pairs.insert(), values)


def add_non_training_pair(tx: sa.Connection, run_id: int, purpose: str, **values: Any) -> None:
    """Insert a pair with a negative number, which cannot collide with the trainer's."""
    lowest = tx.scalar(sa.select(sa.func.min(pairs.c.number)).where(pairs.c.run_id == run_id))
    key = {"run_id": run_id, "number": min(lowest or 0, 0) - 1, "purpose": purpose}
    tx.execute(pairs.insert(), key | values | {"selection": "researcher"})


def count_training_pairs(tx: sa.Connection, run_id: int) -> int:
    """Return the number of training pairs ever added, including retired ones."""
    highest = tx.scalar(sa.select(sa.func.max(pairs.c.number)).where(pairs.c.run_id == run_id))
    return max(highest or 0, 0)


def sample_clip_ids(tx: sa.Connection, run_id: int, max_pairs: int) -> list[int]:
    """Return the clip ids of up to `max_pairs` answered training pairs, evenly spaced."""
    sides = sa.select(pairs.c.first_clip_id, pairs.c.second_clip_id).filter_by(run_id=run_id)
    rows = tx.execute(sides.where(_IS_TRAINING, _IS_ANSWERED).order_by(pairs.c.number)).all()
    return [id_ for row in rows[:: 1 + len(rows) // (max_pairs + 1)] for id_ in row]


def count_remaining_answers(tx: sa.Connection, run_id: int, purpose: str = "training") -> int:
    """Return how many more answers the open pairs need."""
    total = sa.select(sa.func.sum(pairs.c.remaining_answers))
    return tx.scalar(total.where(*_is_open(run_id), pairs.c.purpose == purpose)) or 0


def retire_open_pairs(tx: sa.Connection, run_id: int, *conditions: sa.ColumnElement[bool]) -> None:
    update = pairs.update().where(*_is_open(run_id), _IS_TRAINING, *conditions)
    tx.execute(update.values(state="retired"))


def retire_stale_pairs(tx: sa.Connection, run_id: int, before_step: int) -> None:
    """Retire open pairs from before `before_step`, except leased ones: answers may be late."""
    shown = sa.exists().where(leases.c.pair_id == pairs.c.id)
    retire_open_pairs(tx, run_id, pairs.c.agent_step < before_step, ~shown)


def list_unanswerable_pair_ids(tx: sa.Connection, run_id: int) -> list[int]:
    """Return the open, partly answered pairs that every present rater has already answered."""
    statement = sa.select(pairs.c.id).where(*_is_open(run_id), _IS_TRAINING, _IS_ANSWERED)
    return list(tx.scalars(statement.where(~_is_answerable(run_id))))


def list_incomplete_overlap_pair_ids(tx: sa.Connection, run: Run) -> list[int]:
    """Return the closed overlap pairs that lack answers which a present rater could give."""
    answer_count = sa.select(sa.func.count()).where(
        judgments.c.pair_id == pairs.c.id, NOT_RETRACTED
    )
    closed = {"run_id": run.id, "state": "answered", "purpose": "training", "selection": "random"}
    statement = sa.select(pairs.c.id, pairs.c.number).filter_by(**closed).order_by(pairs.c.id)
    incomplete = answer_count.scalar_subquery() < run.study.opinions
    rows = tx.execute(statement.where(incomplete, _is_answerable(run.id), ~HAS_GOLD_COPY))
    return [id_ for id_, number in rows if run.study.is_overlap_pair(number)]


def recount_comparisons(
    tx: sa.Connection, run_id: int, *conditions: sa.ColumnElement[bool]
) -> None:
    """Open exactly those comparison pairs that have no answer by an included rater."""
    judged = _IS_ANSWERED.where(
        judgments.c.rater_id == schema.raters.c.id, ~schema.raters.c.excluded
    )
    update = pairs.update().filter_by(run_id=run_id, purpose="comparison").where(*conditions)
    tx.execute(update.where(judged).values(remaining_answers=0, state="answered"))
    tx.execute(update.where(~judged).values(remaining_answers=1, state="open"))


def close_pairs(tx: sa.Connection, pair_ids: list[int]) -> None:
    update = pairs.update().where(pairs.c.id.in_(pair_ids))
    tx.execute(update.values(state="answered", remaining_answers=0))


def reopen_pairs(tx: sa.Connection, pair_ids: list[int]) -> None:
    update = pairs.update().where(pairs.c.id.in_(pair_ids))
    tx.execute(update.values(state="open", remaining_answers=1))


def _is_answerable(run_id: int) -> sa.Exists:
    """Build the condition that some present rater has not answered the pair."""
    answered = _IS_ANSWERED.where(judgments.c.rater_id == schema.raters.c.id)
    return sa.exists().where(raters.is_present(run_id), ~answered.correlate(pairs, schema.raters))


def _is_open(run_id: int) -> tuple[sa.ColumnElement[bool], ...]:
    return pairs.c.run_id == run_id, pairs.c.state == "open"
