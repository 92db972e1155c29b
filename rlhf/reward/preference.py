"""The mathematics of learning from comparisons, as pure batched functions."""

import math

import numpy as np
import torch
from torch import Tensor

_SUBSET_SHARE = 0.85


def compute_margin(rewards: Tensor, length_power: float) -> Tensor:
    """(..., 2, steps) rewards -> (...): the first clip's score less the second's."""
    scores = rewards.sum(-1) / rewards.shape[-1] ** length_power
    return torch.sub(scores[..., 0], scores[..., 1])


def compute_probability(margins: Tensor, error_rate: Tensor | float) -> Tensor:
    """Return the probability that a rater prefers the first clip (Bradley-Terry with lapses).

    `error_rate` is the share of their answers that are random.
    """
    return (1 - error_rate) * torch.sigmoid(margins) + error_rate / 2


def invert_probability(probability: float, error_rate: float) -> float:
    """Return the margin for which `compute_probability` gives this."""
    sigmoid = min(max((probability - error_rate / 2) / (1 - error_rate), 1e-4), 1 - 1e-4)
    return math.log(sigmoid / (1 - sigmoid))


def draw_resample_weights(method: str, seed: int, pair_number: int, member_count: int) -> list[int]:
    """Return how often a pair is in each member's resample. A member validates on those with 0.

    A Poisson(1) draw is 0 for 1/e of the pairs. The draw depends on nothing that changes, so a
    held-out pair stays held out as labels arrive and after a resume.
    """
    random = np.random.default_rng([seed, pair_number])
    if method == "subset":
        return list(random.binomial(1, _SUBSET_SHARE, member_count))
    return list(random.poisson(1, member_count))


def adapt_l2(l2: Tensor, training_loss: Tensor, validation_loss: Tensor) -> Tensor:
    """All (members,). Steer validation loss to 1.1 to 1.5 times training loss."""
    ratio = validation_loss / training_loss  # NaN, with no held-out pair, changes nothing
    direction = (ratio > 1.5).float() - (ratio < 1.1).float()
    return (l2 * 1.5**direction).clamp(1e-6, 1.0)


def standardize_scores(scores: Tensor, reference: Tensor) -> Tensor:
    """Return (members, n) in each member's standard deviations over `reference`, (members, m).

    A constant reference, as of a sparse reward, leaves the scale as it is.
    """
    std, mean = torch.std_mean(reference, dim=-1, keepdim=True)
    return (scores - mean) / torch.where(std > 1e-12, std + 1e-8, 1)


def normalize_rewards(
    scores: Tensor, reference: Tensor, std: float, bonus_weight: float = 0
) -> Tensor:
    """(members, n) -> (n,): the mean of the members, each standardized on its own.

    `bonus_weight` times their standard deviation is added (Liang et al., 2022).
    Over `reference`, (members, m), the result has zero mean and the standard deviation `std`.
    """
    together, size = torch.cat([reference, scores], dim=1).double(), reference.shape[1]
    members = standardize_scores(together, together[:, :size])
    mean = members.mean(0)
    if bonus_weight:
        mean += bonus_weight * (members - mean).square().mean(0).sqrt()
    return std * standardize_scores(mean, mean[:size])[size:].float()


def compute_absorbing_weight(gamma: float, max_episode_steps: int) -> float:
    """Return the absorbing state's multiplier: gamma / (1 - gamma), at most an episode."""
    return gamma / max(1 - gamma, 1 / max_episode_steps)
