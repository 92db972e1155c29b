"""Components that misbehave while a file named `fault` is in the working directory."""

from pathlib import Path

import torch
from torch import nn

from rlhf.reward.networks.mlp import MlpEnsemble


def read_fault():
    fault = Path("fault").read_text() if Path("fault").exists() else None
    if fault == "raise":
        raise ZeroDivisionError("planted")
    return fault


def select_last(probabilities, clips, count):
    indices = list(range(len(clips) - count, len(clips)))
    faults = {"range": [*indices[1:], -1], "shape": [indices], "nan": [float("nan")] * count}
    return faults.get(read_fault(), indices)


def rate_left(left, right):
    return {"range": 1.5, "shape": [0, 1], "nan": float("nan")}.get(read_fault(), "left")


def compute_loss(probabilities, targets):
    losses = (probabilities - targets) ** 2
    return {"shape": losses.mean(), "nan": losses * torch.nan}.get(read_fault(), losses)


class LinearReward(nn.Module):
    def __init__(self, observation_size, action_size):
        super().__init__()
        self.layer = nn.Linear(observation_size, 1)

    def forward(self, observations, actions, next_observations):
        rewards = self.layer(next_observations)
        faults = {"shape": rewards.expand(-1, 2), "nan": rewards * torch.nan}
        return faults.get(read_fault(), rewards)


class WideReward(LinearReward):
    def __init__(self, observation_size, action_size):
        super().__init__(observation_size, action_size)
        self.layer = nn.Linear(observation_size, 2)


class MovedReward(LinearReward):
    pass


class CustomEnsemble(MlpEnsemble):
    def forward(self, inputs):
        rewards = super().forward(inputs)
        faults = {"shape": rewards[..., None].repeat_interleave(2, -1), "nan": rewards * torch.nan}
        return faults.get(read_fault(), rewards)
