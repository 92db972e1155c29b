"""Blind comparisons of two agents. Their pairs are never trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from rlhf.core.agreement import compute_wilson_interval
from rlhf.storage import schema
from rlhf.storage.repositories import clips, judgments, pairs
from rlhf.storage.schema import comparisons

OUTCOME_NAMES = {"wins": "wins", "ties": "ties", "losses": "losses", "cant_tell": "can't tell"}


class ComparedAgent(NamedTuple):
    run: str
    step: int
    clips: Sequence[tuple[bytes, bytes, float | None]]  # serialized arrays, video, end fraction


@dataclass(frozen=True)
class ComparisonResult:
    first: str
    second: str
    pairs: int
    wins: int  # of the first agent
    ties: int
    losses: int
    cant_tell: int  # pairs that got only that answer
    win_rate: float | None  # a tie counts half, and "can't tell" not at all
    low: float
    high: float
    # For each of the four counts, the 95% interval of its share of the answered pairs.
    intervals: dict[str, tuple[float, float]]

    @property
    def answered_count(self) -> int:
        return self.wins + self.ties + self.losses + self.cant_tell

    def __str__(self) -> str:
        progress = f"{self.answered_count} of {self.pairs} pairs answered"
        if not self.answered_count:
            return f"{self.first} against {self.second}: {progress}."
        counts = ", ".join(
            f"{OUTCOME_NAMES[name]} {getattr(self, name)} ({low:.0%} to {high:.0%})"
            for name, (low, high) in self.intervals.items()
        )
        outcome = f"{self.first} against {self.second}"
        if self.win_rate is not None:
            outcome = (
                f"{self.first} wins {self.win_rate:.0%} against {self.second} "
                f"(95% interval {self.low:.0%} to {self.high:.0%})"
            )
        return f"{outcome}. {progress}: {counts}."


def add_comparison(
    tx: sa.Connection, run_id: int, first: ComparedAgent, second: ComparedAgent
) -> None:
    """Add one comparison pair for each two corresponding clips of the agents."""
    names = {"first": f"{first.run}@{first.step}", "second": f"{second.run}@{second.step}"}
    insert = comparisons.insert().returning(comparisons.c.id)
    comparison_id = tx.scalar(insert, {"run_id": run_id, **names})
    values = {"comparison_id": comparison_id, "remaining_answers": 1}
    for clip_pair in zip(first.clips, second.clips, strict=True):
        values["first_clip_id"], values["second_clip_id"] = (
            clips.add_rendered_clip(tx, run_id, *clip, kind="comparison", agent_step=agent.step)
            for agent, clip in zip((first, second), clip_pair, strict=True)
        )
        pairs.add_non_training_pair(tx, run_id, "comparison", agent_step=first.step, **values)


def list_results(tx: sa.Connection, run_id: int) -> list[ComparisonResult]:
    """Return each comparison's result, from the first counted answer to each pair."""
    results = []
    for row in tx.execute(comparisons.select().filter_by(run_id=run_id).order_by("id")).all():
        in_comparison = schema.pairs.c.comparison_id == row.id
        by_pair: dict[int, float | None] = {}  # a late second answer would not be independent
        conditions = in_comparison, ~schema.raters.c.excluded
        for judgment in judgments.list_judgments(tx, run_id, *conditions):
            if by_pair.get(judgment.pair_id) is None:
                by_pair[judgment.pair_id] = judgment.preference
        pair_count = tx.execute(sa.select(sa.func.count()).where(in_comparison)).scalar_one()
        results.append(_summarize_answers(row.first, row.second, pair_count, [*by_pair.values()]))
    return results


def _summarize_answers(
    first: str, second: str, pair_count: int, answers: list[float | None]
) -> ComparisonResult:
    counts = wins, ties, losses, cant_tell = [answers.count(each) for each in (1, 0.5, 0, None)]
    score, decided = wins + ties / 2, wins + ties + losses
    low, high = compute_wilson_interval(score, decided)
    intervals = {
        name: compute_wilson_interval(count, len(answers))
        for name, count in zip(OUTCOME_NAMES, counts, strict=True)
    }
    rate = score / decided if decided else None
    return ComparisonResult(
        first, second, pair_count, wins, ties, losses, cant_tell, rate, low, high, intervals
    )
