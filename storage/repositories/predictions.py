"""SQL aggregates of answers against the ensemble's predictions at query time."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from rlhf.core.calibration import ResidualBin
from rlhf.storage.repositories.runs import Run
from rlhf.storage.schema import NOT_RETRACTED, judgments, pairs, raters

BIN_COUNT = 10  # of predicted probability


class AnswerGroup(NamedTuple):
    """Active answers to training pairs, grouped by the first four fields.

    Corrections are ignored: they are biased towards the ensemble, and would inflate its accuracy.
    """

    interval: int  # the part of the run in which the pairs were queried
    is_random: bool  # rather than actively selected
    bin: int | None  # None before the first fit
    preference: float | None  # None for "can't tell"
    answer_count: int
    left_count: int
    tie_count: int
    cant_tell_count: int
    mean_probability: float | None
    mean_step: float


def aggregate_answers(tx: sa.Connection, run: Run, interval_count: int) -> list[AnswerGroup]:
    """Group the run's answers, with its steps divided into `interval_count` intervals."""
    j, p = judgments.c, pairs.c
    keys = [
        (p.agent_step * interval_count // (run.steps + 1)).label("interval_index"),
        _IS_RANDOM,
        _BIN,
        _PREFERENCE,
    ]
    counts = [sa.func.count(sa.case((j.answer == a, 1))) for a in ("left", "tie", "cant_tell")]
    means = sa.func.avg(p.predicted), sa.func.avg(sa.cast(p.agent_step, sa.Double))
    query = _select_from_answers(run, *keys, sa.func.count(), *counts, *means)
    return [
        AnswerGroup._make(row) for row in tx.execute(query.group_by(*(key.name for key in keys)))
    ]


def sum_residuals(tx: sa.Connection, run: Run) -> dict[bool, list[ResidualBin]]:
    """Return the residual bins in order, keyed by whether the pairs are random.

    A pair counts once, with its mean answer, since several raters' answers to it are correlated.
    """
    residual = (sa.func.avg(_PREFERENCE) - pairs.c.predicted).label("residual")
    by_pair = (
        _select_from_answers(run, _IS_RANDOM, _BIN, residual)
        .where(pairs.c.predicted.is_not(None), judgments.c.answer != "cant_tell")
        .group_by(pairs.c.id)
        .subquery()
        .c
    )
    keys = by_pair.random, by_pair.bin
    sums = sa.func.sum(by_pair.residual), sa.func.sum(by_pair.residual * by_pair.residual)
    query = sa.select(*keys, sa.func.count(), *sums).group_by(*keys).order_by(*keys)
    bins: dict[bool, list[ResidualBin]] = {True: [], False: []}
    for is_random, index, pair_count, total, total_of_squares in tx.execute(query):
        bins[is_random].append(
            ResidualBin(index >= BIN_COUNT / 2, pair_count, total, total_of_squares)
        )
    return bins


def _select_from_answers(run: Run, *columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    return (
        sa.select(*columns)
        .select_from(judgments.join(pairs).join(raters, raters.c.id == judgments.c.rater_id))
        .where(
            pairs.c.run_id == run.id,
            pairs.c.purpose == "training",
            NOT_RETRACTED,
            ~raters.c.excluded,
        )
    )


_IS_RANDOM = (pairs.c.selection == "random").label("random")
_BIN = sa.case(
    *((pairs.c.predicted < (n + 1) / BIN_COUNT + (n == BIN_COUNT - 1), n) for n in range(BIN_COUNT))
).label("bin")
_LEFT_PREFERENCE = sa.case({"left": 1.0, "tie": 0.5, "right": 0.0}, value=judgments.c.answer)
_PREFERENCE = sa.func.abs(sa.cast(judgments.c.swapped, sa.Integer) - _LEFT_PREFERENCE).label(
    "preference"
)
