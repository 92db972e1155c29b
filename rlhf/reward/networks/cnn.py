"""Reward networks for frame stacks, side by side as the groups of one convolution per layer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from rlhf.core import frames
from rlhf.core.errors import UserError
from rlhf.core.transitions import Array, Transitions
from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.devices import use_bfloat16
from rlhf.networks.images import PatchNormalizer
from rlhf.reward.networks.ensemble import EnsembleOptions, RewardEnsemble

_FILTERS = 16
_NEWEST_FRAME_WEIGHT = 0.15  # beside the differences between frames


class CnnEnsemble(RewardEnsemble):
    """A member detects events anywhere on the screen, and sums them.

    It sees mostly frame differences, and has no dense layer. Either would let it memorize the
    labeled clips by their backgrounds, rather than learn what happened in them.
    """

    step_ndim, max_batch_steps, is_expensive = 3, 256, True
    _motion: Tensor

    def __init__(
        self, spaces: SpaceAdapter, options: EnsembleOptions, generator: torch.Generator
    ) -> None:
        if len(spaces.observation_shape) != 3:
            raise UserError("--reward-network cnn takes the frame stacks of Atari games only.")
        super().__init__(options)
        self._stack_size = spaces.observation_shape[0]
        self.normalizer = PatchNormalizer(spaces.observation_shape)
        channels, rows, columns = self.normalizer.shape
        for inputs, size in (channels, 1), (_FILTERS, 3), (_FILTERS, 3):
            self._add_layer(
                (_FILTERS, inputs, size, size), (_FILTERS,), inputs * size**2, generator
            )
        self._add_layer((_FILTERS,), (), _FILTERS * rows * columns // 16, generator)
        # Biases of the second layer, since an event's meaning can depend on its position.
        self.by_row = nn.Parameter(torch.zeros(options.members * _FILTERS, (rows + 1) // 2, 1))
        self.by_column = nn.Parameter(
            torch.zeros(options.members * _FILTERS, 1, (columns + 1) // 2)
        )

        identity = torch.eye(self._stack_size)
        motion = torch.cat([identity.diff(dim=0), _NEWEST_FRAME_WEIGHT * identity[-1:]])
        self.register_buffer("_motion", torch.kron(motion, torch.eye(channels // self._stack_size)))

    def make_inputs(self, transitions: Transitions) -> Tensor:
        return torch.as_tensor(transitions.next_observations)

    def forward(self, inputs: Tensor) -> Tensor:
        assert len(inputs) == 1, "the members share their rows"
        rewards = torch.einsum("nmf,mf->mn", self._detect_events(inputs), self.weights[3])
        rewards += self.biases[3][:, None]
        return rewards.reshape(self.member_count, *inputs.shape[1:-3])

    @torch.no_grad()
    def compute_features(self, inputs: Tensor) -> Tensor:
        return self._detect_events(inputs).flatten(1).cpu()

    def pack_pair(self, pair: Tensor) -> Array:
        return frames.compress_array(
            np.stack([frames.unstack_frames(clip) for clip in pair.numpy()])
        )

    def unpack_pairs(self, pairs: Sequence[Array]) -> Tensor:
        singles = np.stack([frames.decompress_array(pair) for pair in pairs])
        return torch.from_numpy(
            frames.stack_frames(singles, singles.shape[2] - self._stack_size + 1)
        )

    def _detect_events(self, inputs: Tensor) -> Tensor:
        """Return (steps, members, filters)."""
        patches = self.normalizer.forward(inputs)
        first, second, third = (weight.flatten(0, 1) for weight in list(self.weights)[:3])
        biases = [bias.flatten() for bias in self.biases]
        # Differences are taken in the weights, which is far less work than in the frames.
        first = (first.flatten(1) @ self._motion).view_as(first)
        strided = {"stride": 2, "padding": 1, "groups": self.member_count}
        with use_bfloat16(patches.device):
            maps = conv2d(patches, first, biases[0]).relu_()
            maps = conv2d(maps, second, biases[1], **strided)
            bias = (self.by_row + self.by_column)[None].to(maps, memory_format=torch.channels_last)
            maps = conv2d((maps + bias).relu_(), third, biases[2], **strided).relu_()
        return maps.float().sum((2, 3)).view(-1, self.member_count, _FILTERS)
