"""Inter-rater agreement and confidence intervals."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

_Z = 1.959964  # for 95%


def compute_krippendorff_alpha(units: Iterable[Sequence[Hashable]]) -> float | None:
    """Return nominal alpha, or None if all values are equal. A unit is one pair's answers."""
    totals: Counter[Hashable] = Counter()
    observed = 0.0
    for unit in units:
        if len(unit) > 1:
            totals.update(unit)
            observed += _compute_disagreement(Counter(unit))
    return 1 - observed / _compute_disagreement(totals) if len(totals) > 1 else None


def compute_wilson_interval(wins: float, count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of the rate `wins / count`."""
    if not count:
        return 0.0, 1.0
    margin = _Z * math.sqrt(wins * (count - wins) / count + _Z**2 / 4)
    low, high = ((wins + _Z**2 / 2 + sign * margin) / (count + _Z**2) for sign in (-1, 1))
    return max(0.0, low), min(1.0, high)


def _compute_disagreement(counts: Counter[Hashable]) -> float:
    total = counts.total()
    return (total**2 - sum(count**2 for count in counts.values())) / (total - 1)
