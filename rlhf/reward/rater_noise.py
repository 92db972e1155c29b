"""Each rater's rate of random answers, after MACE (Hovy et al., 2013).

Each pair has a latent true choice: second, tie or first. A rater gives that choice, or, with
probability equal to their error rate, samples from their own marginal distribution. The true choice
is inferred from the ensemble's margin and the other raters' votes.
"""

from typing import NamedTuple

import numpy as np

from rlhf.core.transitions import Array

_RATE_BIN_EDGES = np.linspace(0, 1, 51)
_RATE_GRID = (_RATE_BIN_EDGES[1:] + _RATE_BIN_EDGES[:-1]) / 2
# A rater is flagged if P(error rate > _FLAG_RATE) > _FLAG_PROBABILITY.
_FLAG_RATE, _FLAG_PROBABILITY = 0.5, 0.75
_MIN_VOTES = 30  # with fewer, an underfitted ensemble causes false positives
_ITERATIONS = 6
_TIE = 1
# Search grids for the margins' scale and the odds of a tie.
_MARGIN_SCALES = np.array([0, *np.geomspace(0.125, 8, 13)])
_TIE_ODDS = np.geomspace(0.001, 10, 9)


class Votes(NamedTuple):
    """Parallel arrays of shape (votes,)."""

    rater: Array  # zero-based index
    pair: Array  # zero-based index
    choice: Array  # 0 second, 1 tie, 2 first


def estimate_error_rates(
    votes: Votes, margins: Array, gold: Array, prior_rate: float
) -> tuple[Array, Array]:
    """Return each rater's error rate, and whether they are flagged.

    `margins`, (pairs,), is the first clip's score less the second's, from members that have not
    trained on the pair. `gold`, (pairs,), is the known choice of a gold pair, and otherwise -1.
    """
    rater, pair, choice = votes
    # Beta(a, 1) has the mean `prior_rate`, and a nonzero density at an error rate of 1.
    prior = np.diff(_RATE_BIN_EDGES ** (prior_rate / (1 - prior_rate)))
    tie_rates = (np.bincount(rater, choice == _TIE) + 0.1) / (np.bincount(rater) + 1)
    lapse = np.where(choice == _TIE, tie_rates[rater], (1 - tie_rates[rater]) / 2)[:, None]
    one_hot = np.eye(3)[choice]

    rates = np.full(len(tie_rates), max(prior_rate, _RATE_GRID[0]))
    for _ in range(_ITERATIONS):
        log_likelihoods = np.log((1 - rates[rater, None]) * one_hot + rates[rater, None] * lapse)
        pair_totals = _sum_by_group(pair, log_likelihoods)
        priors = _predict_choices(margins, _apply_softmax(pair_totals), gold < 0)
        priors[gold >= 0] = np.eye(3)[gold[gold >= 0]] + 1e-9
        # Leave one out: each vote is excluded from its own pair's posterior.
        choice_posterior = _apply_softmax((np.log(priors) + pair_totals)[pair] - log_likelihoods)
        p_correct = (choice_posterior * one_hot).sum(1, keepdims=True)
        evidence = _sum_by_group(rater, np.log((1 - _RATE_GRID) * p_correct + _RATE_GRID * lapse))
        posterior = _apply_softmax(evidence + np.log(prior))
        rates = posterior @ _RATE_GRID
    flagged = posterior[:, _RATE_GRID > _FLAG_RATE].sum(1) > _FLAG_PROBABILITY
    return rates, flagged & (np.bincount(rater) >= _MIN_VOTES)


def _predict_choices(margins: Array, observed: Array, fit_mask: Array) -> Array:
    """Return (pairs, 3) probabilities by Davidson's model, at the most likely scale and odds."""
    strengths = np.exp((_MARGIN_SCALES[:, None] * margins / 2).clip(-5, 5))  # (scales, pairs)
    tie_odds = _TIE_ODDS[:, None, None]
    numerators = observed[:, 0] / strengths + observed[:, 2] * strengths + observed[:, 1] * tie_odds
    likelihoods = numerators / (strengths + 1 / strengths + tie_odds)
    totals = np.log(likelihoods) @ fit_mask
    tie_index, scale_index = np.unravel_index(totals.argmax(), totals.shape)
    strength = strengths[scale_index]
    weights = np.stack(np.broadcast_arrays(1 / strength, _TIE_ODDS[tie_index], strength), axis=1)
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _sum_by_group(groups: Array, rows: Array) -> Array:
    return np.stack([np.bincount(groups, column) for column in rows.T], axis=1)


def _apply_softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(weights / weights.sum(1, keepdims=True))
