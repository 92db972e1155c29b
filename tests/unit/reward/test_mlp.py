import pytest
import torch
from gymnasium.spaces import Box

from rlhf.envs.spaces import SpaceAdapter
from rlhf.reward.networks.ensemble import EnsembleOptions
from rlhf.reward.networks.mlp import MlpEnsemble


def test_direct_path_measures_distance_from_zero_before_normalization():
    options = EnsembleOptions(members=1, reward_width=4, l2=0, sparsity=0.1, near_zero=True)
    ensemble = MlpEnsemble(
        SpaceAdapter(Box(-9, 9, (1,)), Box(-1, 1, (0,))), options, torch.Generator()
    )
    ensemble.normalizer.update_statistics(torch.tensor([[1.0], [5.0]]))
    with torch.no_grad():
        ensemble.weights[-1].zero_()
        ensemble.direct[0, 0, 1] = -1
    rewards = ensemble.score_inputs(torch.tensor([[-2.0], [0.0], [2.0]]))[0]
    assert rewards[1] > rewards[0] == pytest.approx(float(rewards[2]))
