import pytest
import torch

from rlhf.reward.drift import Sample, compute_drift_metrics, compute_unfamiliarity


def make_sample(shift, seed):
    """The members have the same slope for feature 0, and different slopes for feature 1."""
    features = torch.randn(1000, 3, generator=torch.Generator().manual_seed(seed))
    features += torch.tensor(shift)
    slopes = torch.tensor([[1, -0.2, 0], [1, 0, 0], [1, 0.2, 0]])
    return Sample(features, slopes @ features.T)


@pytest.mark.parametrize(
    ("shift", "expected"), [([0, 0, 0], 0), ([6, 0, 0], 0), ([0, 1.5, 0], 0), ([0, 6, 0], 1)]
)
def test_hacking_requires_both_distance_and_disagreement(shift, expected):
    metrics = compute_drift_metrics(make_sample(shift, seed=1), make_sample([0, 0, 0], seed=2))
    assert metrics["hacking"] == expected


def test_duplicate_steps_and_constant_features_do_not_inflate_unfamiliarity():
    mask = torch.tensor([1, 1, 0])
    labeled = make_sample([0, 0, 0], seed=2).features[:500].repeat(2, 1) * mask
    recent = make_sample([0, 0, 0], seed=1).features * mask
    assert float(compute_unfamiliarity(recent, labeled).median()) == pytest.approx(1, abs=0.2)
