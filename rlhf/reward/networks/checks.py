"""Checking what a user's reward network returns."""

import reprlib
from typing import Any

from torch import Tensor

from rlhf.core.arrays import is_traced
from rlhf.core.errors import UserError
from rlhf.core.transitions import Transitions
from rlhf.core.user_code import wrap_user_errors


def validate_rewards(description: str, rewards: Any, *shapes: tuple[int, ...]) -> Tensor:
    """Return `rewards` if it is a finite tensor of one of `shapes`; else raise `UserError`."""
    if not isinstance(rewards, Tensor):
        raise UserError(f"{description} returned {reprlib.repr(rewards)}, not a tensor.")
    if rewards.shape not in shapes:
        raise UserError(
            f"{description} returned shape {tuple(rewards.shape)}. It must return one reward per "
            f"step, {shapes[0]}."
        )
    if not (is_traced(rewards) or (finite := rewards.isfinite()).all()):
        raise UserError(f"{description} returned the reward {rewards[~finite][0].item()}.")
    return rewards


def make_checked_class(name: str, ensemble_class: Any) -> Any:
    """Return a subclass of a user's `RewardEnsemble` whose faults raise `UserError`."""
    description = f"The reward network {name}"

    class CheckedEnsemble(ensemble_class):  # type: ignore[misc]
        def __init__(self, *arguments: Any) -> None:
            with wrap_user_errors(description):
                super().__init__(*arguments)

        def make_inputs(self, transitions: Transitions) -> Any:
            with wrap_user_errors(description):
                return super().make_inputs(transitions)

        def forward(self, inputs: Tensor) -> Tensor:
            with wrap_user_errors(description):
                rewards = super().forward(inputs)
            shape = self.member_count, *inputs.shape[1 : -self.step_ndim]
            return validate_rewards(description, rewards, shape)

    return CheckedEnsemble
