"""Putting several seeds' learning curves on one x grid, so that they can be aggregated."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rlhf.core.transitions import Array


def extract_curve(history: Iterable[Mapping[str, float]], axis: str, metric: str) -> Array:
    """Return (points, 2): `axis`, strictly increasing, and `metric`.

    The latest value counts where the axis stands still, as labels do late in a run, or where it
    goes back, as they do when a rater is excluded.
    """
    points: list[tuple[float, float]] = []
    for row in history:
        if axis in row and metric in row:
            while points and points[-1][0] >= row[axis]:
                points.pop()
            points.append((row[axis], row[metric]))
    return np.array(points, dtype=float).reshape(-1, 2)


def align_curves(curves: Sequence[Array], max_points: int) -> tuple[Array, Array]:
    """Return x (points,) and y (curves, points) over the range that every curve covers.

    Outside that range, an aggregate would need extrapolation, or jump as its set of curves changed.
    No curve may be empty. The result has no points if the curves share no range.
    """
    start, end = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    x = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    x = x[(start <= x) & (x <= end)]
    x = x[np.linspace(0, len(x) - 1, min(len(x), max_points), dtype=int)]
    return x, np.array([np.interp(x, curve[:, 0], curve[:, 1]) for curve in curves])
