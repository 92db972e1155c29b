import torch

from rlhf.networks.images import PatchNormalizer
from tests.support.reward_models import FRAME_STACK_SHAPE, make_dot_clips


def test_patches_equal_pixel_unshuffle_less_the_first_background():
    normalizer = PatchNormalizer(FRAME_STACK_SHAPE)
    stacks = torch.from_numpy(make_dot_clips(100, seed=1).next_observations[:, 0])
    normalizer.update_statistics(stacks)
    normalizer.update_statistics(stacks * 0)
    expected = torch.nn.functional.pixel_unshuffle((stacks.float() - 40) / 64, 4)
    torch.testing.assert_close(normalizer.forward(stacks).float(), expected)
