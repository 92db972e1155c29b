"""The calibration error of predicted probabilities, corrected for sampling noise."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)
_MAX_RESIDUAL_STD = math.sqrt(1 / 4 + 1 / 48)  # a fair coin, less a prediction uniform on a half
_MIN_BIN_SIZE = 10


class ResidualBin(NamedTuple):
    """Sums of the residual, outcome minus predicted probability, over independent pairs."""

    upper_half: bool  # whether the predictions are at least 0.5
    pair_count: int
    total: float
    total_of_squares: float


class CalibrationError(NamedTuple):
    estimate: float
    low: float  # of the 95% interval
    high: float
    pair_count: int


def estimate_calibration_error(bins: Sequence[ResidualBin]) -> CalibrationError | None:
    """Estimate the root-mean-square gap between predicted probability and outcome rate.

    `bins` are in order of probability. A bin's squared mean residual exceeds its squared gap by
    the variance of that mean, which is therefore subtracted. Returns None for too few pairs.

    The uncorrected error is the norm of a near-Gaussian vector, so its standard deviation is at
    most about 0.5 / sqrt(pairs). The interval follows from that, with both ends corrected too.
    """
    # Overconfidence has opposite signs in the two halves, and would cancel in a bin across them.
    halves = ([each for each in bins if each.upper_half == upper] for upper in (False, True))
    merged = [each for half in halves for each in _merge_small_bins(half) if each.pair_count > 1]
    if not (pair_count := sum(each.pair_count for each in merged)):
        return None
    mean_square = sum(each.total**2 / each.pair_count for each in merged) / pair_count
    noise = sum(map(_compute_variance, merged)) / pair_count
    standard_error = _MAX_RESIDUAL_STD / math.sqrt(pair_count)
    low = max(0.0, math.sqrt(mean_square) - _Z * standard_error)
    high = math.sqrt(max(mean_square, noise)) + _Z * standard_error
    # The noise along the gap's own direction averages out of the norm, so `high` gets it back.
    squares = mean_square, low**2, high**2 + standard_error**2
    estimate, low, high = (min(1.0, math.sqrt(max(0.0, square - noise))) for square in squares)
    return CalibrationError(estimate, low, high, pair_count)


def _merge_small_bins(bins: Iterable[ResidualBin]) -> list[ResidualBin]:
    merged: list[ResidualBin] = []
    for each in bins:
        if merged and merged[-1].pair_count < _MIN_BIN_SIZE:
            each = _add_bins(merged.pop(), each)
        merged.append(each)
    if len(merged) > 1 and merged[-1].pair_count < _MIN_BIN_SIZE:
        merged[-2:] = [_add_bins(*merged[-2:])]
    return merged


def _add_bins(first: ResidualBin, second: ResidualBin) -> ResidualBin:
    return ResidualBin(
        first.upper_half,
        first.pair_count + second.pair_count,
        first.total + second.total,
        first.total_of_squares + second.total_of_squares,
    )


def _compute_variance(sums: ResidualBin) -> float:
    return (sums.total_of_squares - sums.total**2 / sums.pair_count) / (sums.pair_count - 1)
