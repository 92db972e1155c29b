import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlhf.reward.losses import compute_cross_entropy
from rlhf.reward.preference import (
    adapt_l2,
    compute_margin,
    compute_probability,
    draw_resample_weights,
    normalize_rewards,
)


def predict_preference(rewards):
    """With the paper's settings."""
    return compute_probability(compute_margin(rewards, length_power=0.0), error_rate=0.1)


def test_loss_matches_the_paper():
    rewards = torch.tensor([[1.0, 2.0], [0.5, 1.5]])
    p = 0.9 / (1 + math.exp(-1)) + 0.05
    assert predict_preference(rewards) == pytest.approx(p)
    expected = [-math.log(p), -math.log(1 - p), -math.log(p * (1 - p)) / 2]
    probabilities = predict_preference(rewards.expand(3, 2, 2))
    losses = compute_cross_entropy(probabilities, torch.tensor([1, 0, 0.5]))
    assert losses.tolist() == pytest.approx(expected, rel=1e-5)


def test_large_margin_saturates_at_095_with_finite_gradients():
    rewards = torch.tensor([[10_000.0], [0.0]], requires_grad=True)
    loss = compute_cross_entropy(predict_preference(rewards), torch.tensor(0.0))
    loss.backward()
    assert predict_preference(rewards.detach()) == pytest.approx(0.95)
    assert loss.item() == pytest.approx(-math.log(0.05))
    assert rewards.grad.isfinite().all()


@given(st.lists(st.floats(-100, 100), min_size=6, max_size=6))
def test_swapping_clips_gives_the_complementary_probability(values):
    rewards = torch.tensor(values).view(2, 3)
    total = predict_preference(rewards) + predict_preference(rewards.flip(0))
    assert total == pytest.approx(1, abs=1e-5)


def test_normalization_is_invariant_to_member_scale_and_offset():
    scores = torch.randn(3, 500, generator=torch.Generator().manual_seed(0))
    scaled = scores.clone()
    scaled[0] = 100 * scaled[0] + 50
    rewards = normalize_rewards(scores, scores, 0.3)
    torch.testing.assert_close(normalize_rewards(scaled, scaled, 0.3), rewards, atol=1e-4, rtol=0)
    assert (rewards.mean(), rewards.std()) == pytest.approx((0, 0.3), abs=1e-5)


@pytest.mark.parametrize("constant", [1.0, -1.0, 0.1])
def test_constant_reward_normalizes_to_zero(constant):
    scores = torch.full((3, 50), constant)
    assert normalize_rewards(scores, scores, 1.0).abs().max() < 1e-6


def test_resample_weights_are_poisson_independent_and_deterministic():
    weights = np.array([draw_resample_weights("poisson", 7, number, 3) for number in range(3000)])
    assert (weights == 0).mean(0) == pytest.approx([1 / math.e] * 3, abs=0.03)
    assert weights.mean(0) == pytest.approx([1] * 3, abs=0.06)
    assert np.abs(np.corrcoef(weights.T) - np.eye(3)).max() < 0.06
    assert draw_resample_weights("poisson", 7, 42, 3) == list(weights[42])


def test_l2_adapts_only_outside_the_target_loss_ratio():
    validation_loss = torch.tensor([2.0, 1.3, 1.0, math.nan])
    l2 = adapt_l2(torch.full((4,), 0.03), torch.ones(4), validation_loss)
    assert l2.tolist() == pytest.approx([0.045, 0.03, 0.02, 0.03])


def test_constant_reference_does_not_amplify_a_sparse_reward():
    rewards = normalize_rewards(torch.tensor([[0.0, 1.0]]), torch.zeros(1, 100), std=0.2)
    assert rewards.tolist() == pytest.approx([0, 0.2])


def test_bonus_favors_the_step_on_which_members_disagree():
    reference = torch.tensor([[-1.0, 0, 1], [-1, 0, 1]])
    scores = torch.tensor([[1.0, 3], [1, -1]])
    assert normalize_rewards(scores, reference, 1).tolist() == pytest.approx([1, 1])
    assert normalize_rewards(scores, reference, 1, 0.5).tolist() == pytest.approx([1, 2])
