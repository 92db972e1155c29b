"""A reward network: rlhf train reacher --reward-network residual_network:ResidualReward"""

import torch
from torch import nn


class ResidualReward(nn.Module):
    def __init__(self, observation_size, action_size):
        super().__init__()
        self.embedding = nn.Linear(2 * observation_size + action_size, 64)
        self.block = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 64), nn.GELU())
        self.head = nn.Linear(64, 1)

    def forward(self, observations, actions, next_observations):
        hidden = self.embedding(torch.cat([observations, actions, next_observations], dim=1))
        return self.head(hidden + self.block(hidden))
