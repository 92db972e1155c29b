import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from rlhf.networks.serialization import dump_parts
from tests.support.clips import make_random_clips
from tests.support.reward_models import make_oracle_labels, make_trainer, score_clips

CLIPS = make_random_clips(400, 10)
LABELS = make_oracle_labels(CLIPS)

SCORING_PROGRAM = """
import numpy, torch
from gymnasium.spaces import Box
from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.serialization import load_parts
from rlhf.reward.networks.ensemble import EnsembleOptions
from rlhf.reward.networks.mlp import MlpEnsemble
spaces = SpaceAdapter(Box(-9, 9, (4,)), Box(-9, 9, (2,)))
ensemble = MlpEnsemble(spaces, EnsembleOptions(3, 64, 0.0), torch.Generator())
load_parts({"ensemble": ensemble}, open("weights.safetensors", "rb").read())
numpy.save("scores.npy", ensemble.score_inputs(torch.from_numpy(numpy.load("inputs.npy"))))
"""


def test_saved_weights_give_equal_scores_in_a_new_process():
    trainer, steps = make_trainer(fit_updates=3), make_random_clips(500, seed=1)
    trainer.fit(LABELS, CLIPS.__getitem__)
    Path("weights.safetensors").write_bytes(dump_parts({"ensemble": trainer.ensemble}))
    np.save("inputs.npy", trainer.ensemble.make_inputs(steps))
    subprocess.run([sys.executable, "-c", SCORING_PROGRAM], check=True)
    expected = score_clips(trainer.ensemble, steps)
    np.testing.assert_allclose(np.load("scores.npy"), expected, atol=1e-6)


def test_sparsity_reduces_the_gradient_of_irrelevant_inputs():
    def measure_irrelevant_fraction(sparsity):
        settings = {"fit_updates": 100, "fit_rate": 3e-3, "resample": "subset", "l2": 1e-3}
        trainer = make_trainer(reward_width=32, sparsity=sparsity, **settings)
        trainer.fit(LABELS[:30], CLIPS.__getitem__)
        generator = torch.Generator().manual_seed(0)
        inputs = torch.randn(1, 500, 6, generator=generator, requires_grad=True)
        trainer.ensemble.forward(inputs).sum().backward()
        gradients = inputs.grad.abs().mean((0, 1))
        return float(gradients[1:].sum() / gradients.sum())

    assert measure_irrelevant_fraction(0.1) < 0.8 * measure_irrelevant_fraction(0)
