"""--prior-reward: a given reward, to which the reward network adds a correction.

    score = weight * (prior - its mean) / its standard deviation + network(inputs)

Each member learns its own positive weight. So the prior stays in the reward even if the labeled
clips hardly differ in it, as when all run equally fast.
"""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlhf.core.arrays import is_traced
from rlhf.core.errors import UserError
from rlhf.core.transitions import Array, Transitions
from rlhf.core.user_code import wrap_user_errors
from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.normalizer import RunningNormalizer

_MIN_RELATIVE_STD = 1e-4  # of the mean; below it, the prior counts as constant


class PriorReward(nn.Module):
    """`load_function` gives the user's function, or None for the environment's reward."""

    def __init__(
        self,
        name: str,
        load_function: Callable[[], Callable[..., Any] | None],
        spaces: SpaceAdapter,
        member_count: int,
    ) -> None:
        super().__init__()
        self._description, self._load_function = f"The prior reward {name}", load_function
        self._spaces, self.is_env_reward = spaces, name == "env"
        self.normalizer = RunningNormalizer(1)  # over the labeled steps
        self.log_weights = nn.Parameter(torch.zeros(member_count))

    def compute_rewards(self, transitions: Transitions) -> Tensor:
        """Return the (...) prior rewards. As in Gymnasium, an absorbing state's is 0."""
        if is_traced(transitions.true_rewards) or not (function := self._load_function()):
            return torch.as_tensor(transitions.true_rewards).float()  # an ONNX model is given them
        rewards = np.zeros(transitions.absorbing.shape, dtype=np.float32)
        if (mask := ~transitions.absorbing).any():
            rewards[mask] = self._call_function(function, transitions[mask])
        return torch.from_numpy(rewards)

    def compute_slopes(self) -> Tensor:
        """Return each member's score per unit of the prior, on the CPU."""
        std, mean = self.normalizer.variance.sqrt(), self.normalizer.mean
        scale = torch.where(std > _MIN_RELATIVE_STD * mean.abs(), std, mean.abs())
        return (self.log_weights.exp() / torch.where(scale > 0, scale, 1)).cpu()

    def _call_function(self, function: Callable[..., Any], steps: Transitions) -> Array:
        spaces, row_count = self._spaces, len(steps.absorbing)
        observations = spaces.decode_observations(steps.observations)
        next_observations = spaces.decode_observations(steps.next_observations)
        with wrap_user_errors(self._description):
            result = function(observations, spaces.decode_actions(steps.actions), next_observations)
            rewards = np.asarray(result, dtype=np.float32)
        if rewards.shape not in ((row_count,), (row_count, 1)):
            raise UserError(
                f"{self._description} returned {reprlib.repr(result)}, of shape {rewards.shape}. "
                f"It takes batches, and must return one reward per row, ({row_count},)."
            )
        if not (finite := np.isfinite(rewards)).all():
            raise UserError(f"{self._description} returned {rewards[~finite][0]}.")
        return rewards.ravel()
