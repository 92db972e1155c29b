import numpy as np
import pytest

from rlhf.reward.rater_noise import Votes, estimate_error_rates

# For each rater: the error rate, and the choice in an error (None for either side).
MIXED_RATERS = [(0.2, None)] * 4 + [(1, None)] * 2
EXPECTED_FLAGS = [False] * 4 + [True] * 2
NO_GOLD = np.full(1200, -1)


def simulate_votes(raters, pair_count=1200, votes_per_pair=1, noise=1.0, tie_threshold=0.0):
    """Return the votes, margins with standard deviation `noise`, and each pair's true choice."""
    random = np.random.default_rng(0)
    true_margins = random.normal(0, 2, pair_count)
    true_choices = np.where(abs(true_margins) < tie_threshold, 1, 2 * (true_margins > 0))
    pair = np.arange(pair_count).repeat(votes_per_pair)
    rater = np.arange(len(pair)) % len(raters)
    rates = np.array([rate for rate, _ in raters])[rater]
    errors = [2 * random.integers(2) if raters[r][1] is None else raters[r][1] for r in rater]
    choice = np.where(random.random(len(pair)) < rates, errors, true_choices[pair])
    margins = true_margins + random.normal(0, noise, pair_count)
    return Votes(rater, pair, choice), margins, true_choices


@pytest.mark.parametrize(
    "evidence", [{"noise": 1}, {"noise": 1000, "votes_per_pair": 5}], ids=["margins", "overlap"]
)
def test_planted_error_rates_are_recovered(evidence):
    votes, margins, _ = simulate_votes(MIXED_RATERS, **evidence)
    rates, flagged = estimate_error_rates(votes, margins, NO_GOLD, 0.1)
    assert rates == pytest.approx([rate for rate, _ in MIXED_RATERS], abs=0.2)
    assert flagged.tolist() == EXPECTED_FLAGS


def test_gold_pairs_suffice_to_flag_raters():
    votes, margins, true_choices = simulate_votes(MIXED_RATERS, pair_count=300)
    _, flagged = estimate_error_rates(votes, margins * 0, true_choices, 0.1)
    assert flagged.tolist() == EXPECTED_FLAGS


def test_uninformative_margins_give_the_prior_and_no_flags():
    votes, margins, _ = simulate_votes(MIXED_RATERS, noise=1000)
    rates, _ = estimate_error_rates(votes, margins * 0, NO_GOLD, 0.1)
    assert rates == pytest.approx([0.1] * 6, abs=0.03)
    assert not estimate_error_rates(votes, margins, NO_GOLD, 0.1)[1].any()


def test_correct_ties_are_not_errors_but_constant_ties_are():
    votes, margins, _ = simulate_votes([(0.1, None)] * 3 + [(1, 1)], tie_threshold=1.4, noise=0.5)
    rates, flagged = estimate_error_rates(votes, margins, NO_GOLD, 0.1)
    assert flagged.tolist() == [False, False, False, True]
    assert rates[:3].max() < 0.35
