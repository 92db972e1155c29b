"""Input statistics that are saved with a network's weights."""

import torch
from torch import Tensor, nn


class RunningNormalizer(nn.Module):
    """Gives each feature zero mean and unit variance over all the rows of `update_statistics`."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(feature_count))
        self.register_buffer("variance", torch.ones(feature_count))

    def update_statistics(self, inputs: Tensor) -> None:
        """`inputs` is (..., features). Any further columns are pixels, and are ignored."""
        rows = inputs[..., : len(self.mean)].flatten(0, -2).to(self.mean.device)
        if not rows.numel():
            return
        self.count += len(rows)
        weight = len(rows) / int(self.count)
        shift = rows.mean(0) - self.mean
        self.mean += weight * shift
        self.variance.lerp_(rows.var(0, correction=0), weight).add_(
            weight * (1 - weight) * shift**2
        )

    def freeze(self) -> None:
        """Give the present statistics so much weight that no later rows change them."""
        self.count.fill_(2**60)

    def forward(self, inputs: Tensor) -> Tensor:
        return ((inputs - self.mean) * (self.variance + 1e-6).rsqrt()).clamp_(-10, 10)
