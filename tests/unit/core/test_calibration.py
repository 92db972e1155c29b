"""The calibration error, on predictors whose true error is known."""

import numpy as np
import pytest

from rlhf.core.calibration import ResidualBin, estimate_calibration_error

TRIAL_COUNT = 400

# The outcome's probability for a prediction uniform on (0, 1), and the root-mean-square gap.
PREDICTORS = {
    "calibrated": (lambda p: p, 0),
    "overconfident": (lambda p: 0.25 + p / 2, 0.5 / 12**0.5),
    "uninformative": (lambda p: 0.5, 1 / 12**0.5),
    "biased": (lambda p: p**2, 1 / 30**0.5),
}


def simulate_estimates(predictor, pair_count):
    """Return (3, trials): the estimates, and their intervals' lower and upper ends."""
    rng, estimates = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT):
        predicted = rng.random(pair_count)
        residuals = (rng.random(pair_count) < PREDICTORS[predictor][0](predicted)) - predicted
        sums = (np.bincount((10 * predicted).astype(int), residuals**k, 10) for k in range(3))
        bins = [
            ResidualBin(index >= 5, int(count), total, squares)
            for index, (count, total, squares) in enumerate(zip(*sums, strict=True))
            if count
        ]
        estimates.append(estimate_calibration_error(bins)[:3])
    return np.transpose(estimates)


@pytest.mark.parametrize("pair_count", [24, 63, 1000])
@pytest.mark.parametrize("predictor", PREDICTORS)
def test_interval_covers_true_error(predictor, pair_count):
    _, low, high = simulate_estimates(predictor, pair_count)
    true_error = PREDICTORS[predictor][1]
    # The threshold is 95%, less 2 standard errors.
    assert np.mean((low <= true_error) & (true_error <= high)) >= 0.93


@pytest.mark.parametrize("pair_count", [24, 63])
def test_calibrated_predictor_has_median_estimate_zero(pair_count):
    assert np.median(simulate_estimates("calibrated", pair_count)[0]) == 0


@pytest.mark.parametrize(
    ("predictor", "pair_count"), [("uninformative", 150), ("overconfident", 600), ("biased", 400)]
)
def test_miscalibrated_predictor_is_detected(predictor, pair_count):
    estimate, low, _ = simulate_estimates(predictor, pair_count)
    assert np.mean(low > 0) >= 0.9
    assert np.median(estimate) == pytest.approx(PREDICTORS[predictor][1], abs=0.015)


def test_estimate_matches_hand_computed_value():
    # Ten predictions of 0.9, of which five came true: the gap is 0.4, and the variance 2.5 / 9.
    error = estimate_calibration_error([ResidualBin(True, 10, -4.0, 5 * 0.01 + 5 * 0.81)])
    assert error.estimate == pytest.approx((0.16 - 2.5 / 9 / 10) ** 0.5)
    assert estimate_calibration_error([ResidualBin(True, 1, -0.9, 0.81)]) is None
