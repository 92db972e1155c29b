"""The built-in values of --reward-loss.

A loss takes predicted probabilities that the first clip is preferred, and targets of the same
shape, (members, pairs). It returns one loss for each.
"""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import binary_cross_entropy

RewardLoss = Callable[[Tensor, Tensor], Tensor]


def compute_cross_entropy(probabilities: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy(probabilities, targets, reduction="none")


REWARD_LOSSES: dict[str, RewardLoss] = {"cross-entropy": compute_cross_entropy}
