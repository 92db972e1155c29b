import numpy as np
import pytest
import torch

from rlhf.networks import devices
from rlhf.networks.serialization import dump_parts, load_parts
from rlhf.reward.networks.cnn import CnnEnsemble
from tests.support.reward_models import (
    FRAME_SPACES,
    flip_held_out_labels,
    make_dot_clips,
    make_oracle_labels,
    make_trainer,
    score_clips,
)

CLIPS, TEST_CLIPS = make_dot_clips(600), make_dot_clips(100, seed=1)
LABELS = make_oracle_labels(CLIPS)


def fit_ensemble(labels, update_count):
    settings = {"fit_updates": update_count, "first_fit": 1, "fit_rate": 4e-3, "l2": 1e-4}
    trainer = make_trainer(CnnEnsemble, FRAME_SPACES, **settings)
    trainer.fit(labels, CLIPS.__getitem__)
    return trainer.ensemble


@pytest.fixture(scope="module")
def ensemble():
    return fit_ensemble(LABELS, 20)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_planted_reward_is_recovered_from_pixels(monkeypatch, bfloat16):
    if bfloat16 and not devices.has_bfloat16(devices.CPU):
        pytest.skip("this processor has no bfloat16")
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: bfloat16)
    scores = score_clips(fit_ensemble(LABELS, 300), TEST_CLIPS)
    assert np.corrcoef(scores.mean(0).sum(1), TEST_CLIPS.true_rewards.sum(1))[0, 1] > 0.75
    assert (scores[0] - scores[1]).std() > 0.01


def test_member_is_independent_of_its_held_out_labels_in_shared_batches(ensemble):
    original = score_clips(ensemble, TEST_CLIPS)
    flipped = score_clips(fit_ensemble(flip_held_out_labels(LABELS), 20), TEST_CLIPS)
    torch.testing.assert_close(original[0], flipped[0])
    assert not torch.allclose(original[1], flipped[1], atol=1e-3)


def test_packed_pair_scores_equal_single_step_scores_of_a_restored_ensemble(ensemble):
    restored = fit_ensemble(LABELS[:1], 1)
    load_parts({"ensemble": restored}, dump_parts({"ensemble": ensemble}))
    packed = ensemble.pack_pair(ensemble.make_inputs(TEST_CLIPS[:2]))
    expected = ensemble.forward(ensemble.unpack_pairs([packed])[None])[:, 0].detach()
    actual = torch.stack([score_clips(restored, TEST_CLIPS[:2, step]) for step in range(5)], dim=2)
    torch.testing.assert_close(actual, expected, atol=0.02 * float(expected.std()), rtol=0.01)
