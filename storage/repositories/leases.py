"""Leases on open pairs, which keep a pair from getting more answers than it needs."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from rlhf.storage.repositories.raters import Rater
from rlhf.storage.schema import NOT_RETRACTED, clips, judgments, leases, pairs

LEASE_SECONDS = 30  # an active page renews its leases


class Offer(NamedTuple):
    """A pair that a rater could lease. Offers sort in display order."""

    expired: bool  # the rater has no current lease on it
    never_leased: bool
    queue_position: float
    pair_id: int
    purpose: str
    attempt: int
    swapped: bool | None
    expires_at: float
    first_clip_id: int
    second_clip_id: int


class Lease(NamedTuple):
    pair_id: int
    attempt: int
    left_clip_id: int
    right_clip_id: int
    purpose: str


def list_offers(tx: sa.Connection, rater: Rater, purpose: str, limit: int) -> list[Offer]:
    """Return up to `limit` pairs: those that `rater` has leased, then the oldest available."""
    values = {"rater": rater.id, "run": rater.run_id, "now": time.time()}
    query = _build_offers_query(with_videos=rater.role != "synthetic")
    return [Offer(*row) for row in tx.execute(query, values | {"purpose": purpose, "limit": limit})]


def acquire_leases(
    tx: sa.Connection, rater: Rater, offers: Sequence[Offer], choose_swapped: Callable[[], bool]
) -> list[Lease]:
    """Acquire or renew leases on `offers`, and release the rater's others.

    `choose_swapped` picks the sides of a pair's first lease. Later leases keep them.
    """
    release_leases(tx, rater, leases.c.pair_id.not_in([offer.pair_id for offer in offers]))
    now, acquired = time.time(), []
    for index, offer in enumerate(offers):
        values: dict[str, Any] = {"expires_at": now + LEASE_SECONDS}
        if offer.expired:
            values["queue_position"] = now + index / 1e4
        if offer.swapped is None:
            offer = offer._replace(swapped=choose_swapped())
            key = {"pair_id": offer.pair_id, "rater_id": rater.id, "swapped": offer.swapped}
            tx.execute(leases.insert(), key | values)
        elif offer.expires_at < now + LEASE_SECONDS / 2:  # so most polls write nothing
            _update_lease(tx, rater, offer.pair_id, **values)
        acquired.append(to_lease(offer))
    return acquired


def lease_training_pairs(
    tx: sa.Connection, rater: Rater, count: int, choose_swapped: Callable[[], bool]
) -> list[Lease]:
    return acquire_leases(tx, rater, list_offers(tx, rater, "training", count), choose_swapped)


def to_lease(offer: Offer) -> Lease:
    left, right = (offer.first_clip_id, offer.second_clip_id)[:: -1 if offer.swapped else 1]
    return Lease(offer.pair_id, offer.attempt, left, right, offer.purpose)


def move_to_front(tx: sa.Connection, rater: Rater, pair_id: int) -> None:
    now = time.time()
    _update_lease(tx, rater, pair_id, queue_position=-now, expires_at=now + LEASE_SECONDS)


def release_leases(tx: sa.Connection, rater: Rater, *conditions: sa.ColumnElement[bool]) -> None:
    unexpired = leases.c.rater_id == rater.id, leases.c.expires_at > time.time()
    tx.execute(leases.update().where(*unexpired, *conditions).values(expires_at=0))


def release_lease(tx: sa.Connection, rater: Rater, pair_id: int) -> None:
    _update_lease(tx, rater, pair_id, expires_at=0)


def count_leases_of_others(tx: sa.Connection, rater: Rater) -> dict[str, int]:
    """Return the number of current leases of the run's other raters, by purpose."""
    values = {"rater": rater.id, "run": rater.run_id, "now": time.time()}
    return {purpose: count for purpose, count in tx.execute(_COUNT_LEASES_OF_OTHERS, values)}


def find_shown_clip_id(tx: sa.Connection, rater: Rater, pair_id: int, side: str) -> int | None:
    """Return the clip on `side` ("left" or "right"), or None if `rater` never leased the pair."""
    is_first = leases.c.swapped == (side == "right")
    clip = sa.case((is_first, pairs.c.first_clip_id), else_=pairs.c.second_clip_id)
    query = sa.select(clip).select_from(leases.join(pairs))
    clip_id: int | None = tx.scalar(
        query.where(leases.c.pair_id == pair_id, leases.c.rater_id == rater.id)
    )
    return clip_id


def has_judged_copy(rater_id: sa.ColumnElement[int]) -> sa.Exists:
    """Build the condition that the rater judged another pair of these clips, even if retracted."""
    copy, judgment = pairs.alias(), judgments.alias()
    same_clips = copy.c.first_clip_id == pairs.c.first_clip_id, copy.c.id != pairs.c.id
    judged = sa.exists().where(judgment.c.pair_id == copy.c.id, judgment.c.rater_id == rater_id)
    return sa.exists().where(*same_clips, judged)


def _update_lease(tx: sa.Connection, rater: Rater, pair_id: int, **values: Any) -> None:
    tx.execute(_UPDATE, {"pair": pair_id, "rater": rater.id} | values)


# Module-level, since every request executes them, and building takes longer than executing.
_RATER, _NOW = sa.bindparam("rater", type_=sa.Integer), sa.bindparam("now", type_=sa.Double)
_IS_OPEN = (pairs.c.run_id == sa.bindparam("run")) & (pairs.c.state == "open")
_UPDATE = leases.update().filter_by(pair_id=sa.bindparam("pair"), rater_id=_RATER)
_OTHER = leases.alias()
_LEASED_BY_OTHER = (
    (_OTHER.c.pair_id == pairs.c.id) & (_OTHER.c.rater_id != _RATER) & (_OTHER.c.expires_at > _NOW)
)
_COUNT_LEASES_OF_OTHERS = (
    sa.select(pairs.c.purpose, sa.func.count())
    .where(_IS_OPEN, _LEASED_BY_OTHER)
    .group_by(pairs.c.purpose)
)


@cache
def _build_offers_query(with_videos: bool) -> sa.Select[*tuple[Any, ...]]:
    by_rater = (judgments.c.pair_id == pairs.c.id) & (judgments.c.rater_id == _RATER)
    expires_at = sa.func.coalesce(leases.c.expires_at, 0)
    order = expires_at <= _NOW, leases.c.id.is_(None), sa.func.coalesce(leases.c.queue_position, 0)
    lease_count = sa.select(sa.func.count()).where(_LEASED_BY_OTHER).scalar_subquery()
    attempt = sa.select(sa.func.count()).where(by_rater).scalar_subquery()
    sides = pairs.c.first_clip_id, pairs.c.second_clip_id
    rendered = [sa.exists().where(clips.c.id == s, clips.c.video_id.is_not(None)) for s in sides]
    remaining = pairs.c.remaining_answers
    own_lease = (leases.c.pair_id == pairs.c.id) & (leases.c.rater_id == _RATER)
    return (
        sa.select(*order, pairs.c.id, pairs.c.purpose, attempt)
        .add_columns(leases.c.swapped, expires_at, *sides)
        .outerjoin_from(pairs, leases, own_lease)
        .where(_IS_OPEN, pairs.c.purpose == sa.bindparam("purpose"))
        .where(~sa.exists().where(by_rater, NOT_RETRACTED))
        .where((expires_at > _NOW) | remaining.is_(None) | (remaining > lease_count))
        .where(~has_judged_copy(_RATER), *(rendered if with_videos else []))
        .order_by(*order, pairs.c.id)
        .limit(sa.bindparam("limit"))
    )
