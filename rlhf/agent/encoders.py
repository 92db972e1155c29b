"""The policy's input layers. They normalize observations themselves."""

from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.devices import use_bfloat16
from rlhf.networks.images import ImageEncoder, PatchNormalizer
from rlhf.networks.normalizer import RunningNormalizer


class Encoder(BaseFeaturesExtractor):
    normalizer: RunningNormalizer | PatchNormalizer
    learns_from_warmup = False


class VectorEncoder(Encoder):
    def __init__(self, observation_space: gym.spaces.Box) -> None:
        super().__init__(observation_space, observation_space.shape[0])
        self.normalizer = RunningNormalizer(self.features_dim)

    def forward(self, observations: Tensor) -> Tensor:
        return self.normalizer.forward(observations.float())


class FrameStackEncoder(Encoder):
    """The network of Mnih et al. (2013): 16 filters of 8 x 8, 32 of 4 x 4, and a dense layer."""

    normalizer: PatchNormalizer
    learns_from_warmup = True  # so that the first update knows the background

    def __init__(self, observation_space: gym.spaces.Box, width: int) -> None:
        super().__init__(observation_space, width)
        self.normalizer = PatchNormalizer(observation_space.shape)
        channels, rows, columns = self.normalizer.shape
        self.convolutions = nn.Sequential(
            nn.Conv2d(channels, 16, 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 4, stride=2, padding=1),
            nn.ReLU(inplace=True),
        )
        self.dense = nn.Linear(32 * ((rows - 1) // 2) * ((columns - 1) // 2), width)

    def forward(self, observations: Tensor) -> Tensor:
        with use_bfloat16(self.dense.weight.device):
            return self._encode_patches(self.normalizer.forward(observations)).float()

    def _encode_patches(self, patches: Tensor) -> Tensor:
        maps = self.convolutions(patches)
        return torch.relu(self.dense(maps.permute(0, 2, 3, 1).flatten(1)))


class PortableFrameStackEncoder(FrameStackEncoder):
    """The same weights in float32, with operators that can be traced and exported."""

    def forward(self, observations: Tensor) -> Tensor:
        return self._encode_patches(self.normalizer.forward_portable(observations))


class MixedEncoder(Encoder):
    """For rows that hold a vector, and then flattened images."""

    def __init__(
        self,
        observation_space: gym.spaces.Box,
        vector_size: int,
        image_shape: tuple[int, ...],
        width: int,
    ) -> None:
        super().__init__(observation_space, vector_size + width)
        self.normalizer, self._vector_size = RunningNormalizer(vector_size), vector_size
        self.image_encoder = ImageEncoder(image_shape, 32)
        self.dense = nn.Linear(self.image_encoder.output_size, width)

    def forward(self, observations: Tensor) -> Tensor:
        vectors, pixels = observations.float().tensor_split([self._vector_size], dim=1)
        image_features = torch.relu(self.dense(self.image_encoder(pixels)))
        return torch.cat([self.normalizer.forward(vectors), image_features], dim=1)


def choose_architecture(spaces: SpaceAdapter, width: int) -> dict[str, Any]:
    """Return the arguments of a stable-baselines3 policy for this layout of observations."""
    encoder: type[Encoder] = VectorEncoder
    arguments: dict[str, Any] = {}
    layers = [width] * 2
    if spaces.image_shape:
        encoder, layers = MixedEncoder, [width // 2 + 1]
        arguments = {
            "vector_size": spaces.vector_size,
            "image_shape": spaces.image_shape,
            "width": width,
        }
    elif len(spaces.observation_shape) > 1:
        encoder, arguments, layers = FrameStackEncoder, {"width": width}, []
    return {
        "features_extractor_class": encoder,
        "features_extractor_kwargs": arguments,
        "net_arch": layers,
        "spaces": spaces,
    }
