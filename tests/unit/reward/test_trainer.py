import numpy as np
import pytest
import torch

from tests.support.clips import make_random_clips
from tests.support.reward_models import (
    flip_held_out_labels,
    make_oracle_labels,
    make_trainer,
    score_clips,
)

CLIPS, TEST_STEPS = make_random_clips(400, 10), make_random_clips(500, seed=1)
LABELS = make_oracle_labels(CLIPS)


def fit_trainer(labels, error_rates=None, **settings):
    trainer = make_trainer(**settings)
    trainer.fit(labels, CLIPS.__getitem__, error_rates or {})
    return trainer


def test_planted_reward_is_recovered_by_distinct_members():
    trainer = make_trainer()
    metrics = trainer.fit(LABELS, CLIPS.__getitem__)
    scores = score_clips(trainer.ensemble, TEST_STEPS)
    assert all(np.corrcoef(member, TEST_STEPS.true_rewards)[0, 1] > 0.9 for member in scores)
    assert (scores[0] - scores[1]).std() > 0.01
    assert metrics["training_loss"] < metrics["validation_loss"] < 0.5


def test_member_is_independent_of_its_held_out_labels():
    def fit_twice(labels):
        trainer = fit_trainer(labels[:60], fit_updates=5)
        trainer.fit(labels[:100], CLIPS.__getitem__)
        return score_clips(trainer.ensemble, TEST_STEPS)

    original, flipped = fit_twice(LABELS), fit_twice(flip_held_out_labels(LABELS))
    torch.testing.assert_close(original[0], flipped[0])
    assert not torch.allclose(original[1], flipped[1], atol=1e-3)


def test_adaptive_l2_increases_when_members_overfit():
    random = np.random.default_rng(0)
    labels = [label._replace(preference=float(random.integers(2))) for label in LABELS[:40]]
    assert (fit_trainer(labels, adaptive_l2=True, l2=1e-4).ensemble.l2 > 1.1e-4).all()
    fixed_l2 = fit_trainer(labels, l2=1e-4, fit_updates=10).ensemble.l2
    assert fixed_l2.tolist() == pytest.approx([1e-4] * 3)


@pytest.mark.parametrize("index", range(4))
def test_single_label_gives_finite_scores(index):
    ensemble = fit_trainer([LABELS[index]], adaptive_l2=True, fit_updates=3).ensemble
    assert score_clips(ensemble, TEST_STEPS).isfinite().all()
    assert ensemble.l2.isfinite().all()


def test_input_statistics_cover_all_labeled_steps():
    ensemble = fit_trainer(LABELS, fit_updates=1).ensemble
    rows, normalizer = ensemble.make_inputs(CLIPS).flatten(0, 1), ensemble.normalizer
    torch.testing.assert_close(normalizer.mean, rows.mean(0), atol=1e-4, rtol=0)
    torch.testing.assert_close(normalizer.variance, rows.var(0, correction=0), atol=1e-4, rtol=0)


def test_labels_with_error_rate_1_do_not_affect_weights():
    def fit_weights(preference):
        ignored = [label._replace(preference=preference, rater_id=1) for label in LABELS[100:]]
        return fit_trainer(LABELS[:100] + ignored, {1: 1.0}, fit_updates=5).ensemble.weights[0]

    torch.testing.assert_close(fit_weights(0.0), fit_weights(1.0))
