"""What the rest of the method needs from the reward networks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rlhf.core.arrays import is_traced
from rlhf.core.errors import UserError
from rlhf.core.transitions import Transitions
from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.images import PatchNormalizer
from rlhf.networks.normalizer import RunningNormalizer
from rlhf.reward.prior import PriorReward


class EnsembleOptions(NamedTuple):
    """The settings of these names."""

    members: int
    reward_width: int
    l2: float
    sparsity: float = 0
    near_zero: bool = False


class RewardEnsemble(nn.Module, ABC):
    """A subclass is built as `Class(spaces, options, generator)`. `step` is one step's input."""

    l2: Tensor  # each member's penalty on its squared weights
    normalizer: RunningNormalizer | PatchNormalizer
    step_ndim = 1
    max_batch_steps = 8192  # so that the hidden layers of a large input stay small
    is_expensive = False  # then members share each batch, and metrics come from smaller samples
    initial_prior_weight = 0.8  # high, or a network that overfits a few labels would outweigh it

    def __init__(self, options: EnsembleOptions) -> None:
        super().__init__()
        self.member_count = options.members
        self.register_buffer("l2", torch.full((options.members,), options.l2))
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()  # members first
        self.prior: PriorReward | None = None  # `forward` is then only the correction

    @abstractmethod
    def make_inputs(self, transitions: Transitions) -> Tensor:
        """Return (..., step): all that the ensemble is ever shown of `transitions`."""

    @abstractmethod
    def forward(self, inputs: Tensor) -> Tensor:
        """(members or 1, ..., step) -> (members, ...): each member scores its own rows."""

    def compute_features(self, inputs: Tensor) -> Tensor:
        """(n, step) -> (n, features), on the CPU: the space in which drift is measured."""
        return inputs

    def pack_pair(self, pair: Tensor) -> Any:
        """Return (2, steps, step) inputs in the form in which they stay in memory."""
        return pair

    def unpack_pairs(self, pairs: Sequence[Any]) -> Tensor:
        """Return (pairs, 2, steps, step)."""
        return torch.stack(list(pairs))

    @torch.no_grad()
    def score_inputs(self, inputs: Tensor) -> Tensor:
        """(n, ..., step) -> (members, n, ...), on the CPU: every member scores the same rows."""
        if is_traced(inputs):  # the batch size is symbolic
            return self.forward(inputs[None])
        row_count = max(1, self.max_batch_steps // inputs.shape[1 : -self.step_ndim].numel())
        return torch.cat([self.forward(part[None]) for part in inputs.split(row_count)], 1).cpu()

    @torch.no_grad()
    def score_transitions(self, transitions: Transitions) -> Tensor:
        """Return (members, all steps), on the CPU, including any prior reward."""
        inputs = self.make_inputs(transitions)
        scores = self.score_inputs(inputs.reshape(-1, *inputs.shape[-self.step_ndim :]))
        if self.prior:
            return scores + self.score_prior(self.prior.compute_rewards(transitions).reshape(1, -1))
        return scores

    def score_prior(self, rewards: Tensor) -> Tensor:
        """(members or 1, ...) prior rewards -> (members, ...) terms of the scores, on the CPU."""
        assert self.prior
        slopes = self.get_prior_slopes().view(-1, *[1] * (rewards.ndim - 1))
        return slopes * (rewards - self.prior.normalizer.mean.cpu())

    def get_prior_slopes(self) -> Tensor:
        """Return each member's score per unit of the prior reward, on the CPU."""
        assert self.prior
        return self.initial_prior_weight * self.prior.compute_slopes()

    def compute_penalty(self) -> Tensor:
        squares = torch.stack([weight.square().flatten(1).sum(1) for weight in self.weights])
        return (self.l2 * squares.sum(0)).sum()

    def _add_layer(
        self,
        weight: tuple[int, ...],
        bias: tuple[int, ...],
        fan_in: int,
        generator: torch.Generator,
    ) -> None:
        values = torch.empty(self.member_count, *weight).uniform_(-1, 1, generator=generator)
        self.weights.append(values / fan_in**0.5)
        self.biases.append(torch.zeros(self.member_count, *bias))


def require_flat_spaces(spaces: SpaceAdapter, allow_images: bool = False) -> None:
    if len(spaces.observation_shape) > 1 or (spaces.image_shape and not allow_images):
        raise UserError(
            "This --reward-network takes vectors, and the task's observations are images."
        )
