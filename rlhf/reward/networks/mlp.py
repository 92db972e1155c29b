"""Reward MLPs, all evaluated in one batched matrix product per layer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad

from rlhf.core import frames
from rlhf.core.arrays import concatenate_columns, get_array_module
from rlhf.core.transitions import Transitions
from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.images import ImageEncoder
from rlhf.networks.normalizer import RunningNormalizer
from rlhf.reward.networks.ensemble import EnsembleOptions, RewardEnsemble, require_flat_spaces

_DIRECT_GAIN = 3  # so that the direct path has the lowest penalty for a given slope
_PENALTY_KNEE = 0.3


class BatchedMlp(RewardEnsemble):
    """Two hidden layers. With `sparsity`, also a direct path and a group penalty on the inputs."""

    normalizer: RunningNormalizer

    def __init__(
        self, input_size: int, options: EnsembleOptions, generator: torch.Generator
    ) -> None:
        super().__init__(options)
        self.normalizer, self._options = RunningNormalizer(input_size), options
        for fan_in, fan_out in pairwise(
            [input_size, options.reward_width, options.reward_width, 1]
        ):
            self._add_layer((fan_in, fan_out), (1, fan_out), fan_in, generator)
        # Most goals are linear in an input, or in its absolute value. This path also keeps a
        # member's output alive when the penalty has driven its layers to zero.
        shape = options.members, input_size, 1 + options.near_zero
        self.direct = nn.Parameter(torch.zeros(shape)) if options.sparsity else None

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = rows = self._preprocess(inputs)
        for layer in 0, 1:
            hidden = torch.baddbmm(self.biases[layer], hidden, self.weights[layer])
            hidden = leaky_relu(hidden, inplace=True)
        rewards = torch.baddbmm(self.biases[-1], hidden, self.weights[-1])
        if self.direct is not None:
            for terms, weights in zip(self._get_terms(rows), self.direct.split(1, -1), strict=True):
                rewards = rewards.baddbmm(terms, weights, alpha=_DIRECT_GAIN)
        return rewards.view(self.member_count, *inputs.shape[1:-1])

    def compute_penalty(self) -> Tensor:
        """Add a group lasso on the weights that leave each input.

        It is concave, so that it drops the inputs that do not matter and spares those that do.
        """
        if self.direct is None:
            return super().compute_penalty()
        norms = (self.weights[0].square().sum(2) + self.direct.square().sum(2) + 1e-8).sqrt()
        scale = self._options.sparsity * _PENALTY_KNEE
        return super().compute_penalty() + scale * torch.log1p(norms / _PENALTY_KNEE).sum()

    def _get_terms(self, rows: Tensor) -> list[Tensor]:
        """Of the direct path: each input, and its distance from its zero before normalization."""
        if not self._options.near_zero:
            return [rows]
        zero = self.normalizer.forward(torch.zeros_like(self.normalizer.mean))
        return [rows, (rows - pad(zero, (0, rows.shape[-1] - len(zero)))).abs_()]

    def _preprocess(self, inputs: Tensor) -> Tensor:
        """Return (members, rows, the first layer's inputs)."""
        normalized = self.normalizer.forward(inputs.to(self.l2.device))
        return normalized.flatten(1, -2).expand(self.member_count, -1, -1)


class MlpEnsemble(BatchedMlp):
    """Its input is the next observation and the action."""

    def __init__(
        self, spaces: SpaceAdapter, options: EnsembleOptions, generator: torch.Generator
    ) -> None:
        require_flat_spaces(spaces)
        super().__init__(spaces.vector_size + spaces.action_size, options, generator)

    def make_inputs(self, transitions: Transitions) -> Tensor:
        parts = transitions.next_observations, transitions.actions
        return torch.as_tensor(concatenate_columns(parts))


class TransitionMlpEnsemble(BatchedMlp):
    """It also sees the observation's change and the episode's end. Members encode images apart."""

    def __init__(
        self, spaces: SpaceAdapter, options: EnsembleOptions, generator: torch.Generator
    ) -> None:
        require_flat_spaces(spaces, allow_images=True)
        vector_size, encoders = 2 * spaces.vector_size + spaces.action_size + 2, []
        if shape := spaces.image_shape:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(int(torch.randint(2**31, (), generator=generator)))
                encoders = [
                    ImageEncoder((2 * shape[0], *shape[1:]), 8) for _ in range(options.members)
                ]
            self.is_expensive, self.max_batch_steps = True, 256
        super().__init__(
            vector_size + (encoders[0].output_size if encoders else 0), options, generator
        )
        self.normalizer, self.image_encoders = (
            RunningNormalizer(vector_size),
            nn.ModuleList(encoders),
        )
        self._observation_vector_size, self._vector_size = spaces.vector_size, vector_size

    def make_inputs(self, transitions: Transitions) -> Tensor:
        after, n = transitions.next_observations, self._observation_vector_size
        change = after - transitions.observations
        flags = get_array_module(after).stack([transitions.terminated, transitions.absorbing], -1)
        parts = (
            after[..., :n],
            change[..., :n],
            transitions.actions,
            flags,
            after[..., n:],
            change[..., n:],
        )
        return torch.as_tensor(concatenate_columns(parts))

    @torch.no_grad()
    def compute_features(self, inputs: Tensor) -> Tensor:
        return self._preprocess(inputs[None])[0].cpu() if self.image_encoders else inputs

    def pack_pair(self, pair: Tensor) -> Any:
        return frames.compress_array(pair.numpy()) if self.image_encoders else pair

    def unpack_pairs(self, pairs: Sequence[Any]) -> Tensor:
        if self.image_encoders:
            pairs = [torch.from_numpy(frames.decompress_array(pair)) for pair in pairs]
        return super().unpack_pairs(pairs)

    def _preprocess(self, inputs: Tensor) -> Tensor:
        vectors = super()._preprocess(inputs[..., : self._vector_size])
        if not self.image_encoders:
            return vectors
        pixels = inputs[0, ..., self._vector_size :].flatten(0, -2).to(self.l2.device)
        return torch.cat(
            [vectors, torch.stack([encode(pixels) for encode in self.image_encoders])], -1
        )
