"""Input layers for frame stacks and for users' images."""

from typing import cast

import torch
from torch import Tensor, nn

from rlhf.core.arrays import is_traced
from rlhf.networks import devices

_PATCH_SIDE = 4  # pixels, and bytes in an int32
_PIXEL_SCALE = 64  # gray levels that make an input of 1


class PatchNormalizer(nn.Module):
    """Frame stacks as a channels-last grid of 4 x 4 patches, less the background.

    A convolution over patches equals one of stride 4 over pixels, and is faster.
    """

    has_background: Tensor
    background: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        stack, height, width = shape
        self.shape = stack * _PATCH_SIDE**2, height // _PATCH_SIDE, width // _PATCH_SIDE
        self.register_buffer("has_background", torch.tensor(False))
        self.register_buffer("background", torch.zeros(*self.shape[1:], self.shape[0]))

    def update_statistics(self, stacks: Tensor) -> None:
        """The first frames fix the background: one that drifted would undo what was learned."""
        if not self.has_background:
            self.has_background.fill_(True)
            self.background.copy_(self._cut_patches(stacks).median(0).values / _PIXEL_SCALE)

    def forward(self, stacks: Tensor) -> Tensor:
        """(..., stack, height, width) uint8 -> (n, *self.shape)."""
        if is_traced(stacks):
            return self.forward_portable(stacks.flatten(0, -4))
        dtype = torch.bfloat16 if devices.has_bfloat16(self.background.device) else torch.float32
        patches = self._cut_patches(stacks).to(dtype)
        torch.add(-self.background.to(dtype), patches, alpha=1 / _PIXEL_SCALE, out=patches)
        return patches.permute(0, 3, 1, 2)

    def forward_portable(self, stacks: Tensor) -> Tensor:
        """`forward` of a batch in float32, without the dtype views that no exporter supports."""
        patches = nn.functional.pixel_unshuffle(stacks.float(), _PATCH_SIDE)
        return patches / _PIXEL_SCALE - self.background.permute(2, 0, 1)

    def _cut_patches(self, stacks: Tensor) -> Tensor:
        # As int32, so that a row of a patch moves in one piece.
        words = stacks.to(self.background.device).view(torch.int32)
        rows = torch.unflatten(words, -2, (-1, _PATCH_SIDE))
        grid = rows.movedim((-4, -2), (-2, -1)).contiguous()
        return grid.view(torch.uint8).view(-1, *self.background.shape)


class ImageEncoder(nn.Module):
    """Two small convolutions over the flattened images of a user's task."""

    def __init__(self, shape: tuple[int, ...], filter_count: int) -> None:
        super().__init__()
        self._shape = shape
        self.layers = nn.Sequential(
            nn.Conv2d(shape[0], 16, _PATCH_SIDE, stride=_PATCH_SIDE),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, filter_count, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Flatten(),
        )
        self.output_size = filter_count * ((shape[1] // _PATCH_SIDE + 1) // 2) ** 2

    def forward(self, pixels: Tensor) -> Tensor:
        """(n, pixels) -> (n, output_size)."""
        images = pixels.reshape(-1, *self._shape)
        return cast(Tensor, self.layers(4 * (images - images.mean((2, 3), keepdim=True))))
