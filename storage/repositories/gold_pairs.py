"""Practice and check pairs: copies of training pairs, with the researcher's expected answer."""

from typing import Any, Literal

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.storage.repositories.pairs import add_non_training_pair, retire_open_pairs
from rlhf.storage.repositories.raters import Rater
from rlhf.storage.schema import clips, leases, pairs

GoldPurpose = Literal["practice", "check"]

_IS_GOLD = pairs.c.expected.is_not(None) & (pairs.c.state == "open")


def add_gold_pair(
    tx: sa.Connection, run_id: int, pair_id: int, purpose: GoldPurpose, preference: float, note: str
) -> None:
    """Copy a training pair as a gold pair, and retire it, since raters may be told the answer.

    It replaces any gold pair of these clips. With the same `purpose`, answers are rescored.
    """
    columns = pairs.c.first_clip_id, pairs.c.second_clip_id, pairs.c.agent_step
    row = tx.execute(sa.select(*columns).filter_by(id=pair_id, run_id=run_id)).first()
    if row is None:
        raise UserError("This run has no such pair.")
    same_clips = pairs.c.first_clip_id == row.first_clip_id
    retire_open_pairs(tx, run_id, same_clips)
    _retire_gold_pairs(tx, run_id, same_clips)
    values = {"state": "open", "expected": preference, "note": note}
    existing = sa.select(sa.func.max(pairs.c.id)).where(same_clips, pairs.c.purpose == purpose)
    if gold_id := tx.scalar(existing):
        tx.execute(pairs.update().filter_by(id=gold_id).values(values))
    else:
        add_non_training_pair(tx, run_id, purpose, **row._asdict(), **values)


def remove_gold_pair(tx: sa.Connection, run_id: int, pair_id: int) -> None:
    _retire_gold_pairs(tx, run_id, pairs.c.id == pair_id)


def list_gold_pairs(tx: sa.Connection, run_id: int) -> list[sa.Row[Any]]:
    return list(tx.execute(pairs.select().where(pairs.c.run_id == run_id, _IS_GOLD).order_by("id")))


def list_candidates(
    tx: sa.Connection, run_id: int, before_number: int, limit: int
) -> list[sa.Row[Any]]:
    """Return rendered training pairs numbered below `before_number`, latest first."""
    query = pairs.select().join(clips, clips.c.id == pairs.c.second_clip_id)
    conditions = pairs.c.run_id == run_id, pairs.c.number > 0, pairs.c.number < before_number
    rendered = query.where(*conditions, clips.c.video_id.is_not(None))
    return list(tx.execute(rendered.order_by(pairs.c.number.desc()).limit(limit)))


def find_practice_feedback(
    tx: sa.Connection, rater: Rater, pair_id: int
) -> sa.Row[Any, Any, Any] | None:
    """Return (expected, note, swapped) of a leased practice pair. A check pair gives None."""
    query = sa.select(pairs.c.expected, pairs.c.note, leases.c.swapped).join(leases)
    shown = pairs.c.id == pair_id, leases.c.rater_id == rater.id
    return tx.execute(query.where(*shown, pairs.c.purpose == "practice", _IS_GOLD)).first()


def _retire_gold_pairs(tx: sa.Connection, run_id: int, condition: sa.ColumnElement[bool]) -> None:
    """Its answers no longer count towards any rater's accuracy."""
    update = pairs.update().where(pairs.c.run_id == run_id, _IS_GOLD, condition)
    tx.execute(update.values(state="retired", expected=None))
