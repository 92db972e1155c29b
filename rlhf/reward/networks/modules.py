"""An ensemble of copies of any torch module."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlhf.core.arrays import concatenate_columns
from rlhf.core.errors import UserError
from rlhf.core.transitions import Transitions
from rlhf.core.user_code import wrap_user_errors
from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.normalizer import RunningNormalizer
from rlhf.reward.networks.checks import validate_rewards
from rlhf.reward.networks.ensemble import EnsembleOptions, RewardEnsemble, require_flat_spaces


class ModuleEnsemble(RewardEnsemble):
    """Each member is `module_class(observation_size, action_size)`, and gets normalized inputs."""

    def __init__(
        self,
        name: str,
        module_class: Callable[[int, int], nn.Module],
        spaces: SpaceAdapter,
        options: EnsembleOptions,
        generator: torch.Generator,
    ) -> None:
        require_flat_spaces(spaces)
        super().__init__(options)
        self._description = f"The reward network {name}"
        self._sizes = [spaces.vector_size, spaces.action_size, spaces.vector_size]
        self.normalizer = RunningNormalizer(sum(self._sizes))
        with wrap_user_errors(self._description), torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(torch.randint(2**31, (), generator=generator)))
            self.members = nn.ModuleList(
                module_class(*self._sizes[:2]) for _ in range(options.members)
            )
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise UserError(f"{self._description} has no trainable parameters.")

    def make_inputs(self, transitions: Transitions) -> Tensor:
        parts = transitions.observations, transitions.actions, transitions.next_observations
        return torch.as_tensor(concatenate_columns(parts))

    def forward(self, inputs: Tensor) -> Tensor:
        normalized = self.normalizer.forward(inputs.to(self.l2.device)).flatten(1, -2)
        batches = normalized.expand(self.member_count, -1, -1)
        rewards = [self._run_member(*each) for each in zip(self.members, batches, strict=True)]
        return torch.stack(rewards).view(self.member_count, *inputs.shape[1:-1])

    def compute_penalty(self) -> Tensor:
        """On weight matrices and kernels, as for the built-ins."""
        squares = (
            l2 * parameter.square().sum()
            for l2, member in zip(self.l2, self.members, strict=True)
            for parameter in member.parameters()
            if parameter.ndim > 1
        )
        return sum(squares, self.l2.new_zeros(()))

    def _run_member(self, member: nn.Module, rows: Tensor) -> Tensor:
        with wrap_user_errors(self._description):  # copies, which it may change in place
            rewards = member(*(part.clone() for part in rows.split(self._sizes, dim=1)))
        shapes = (rows.shape[0],), (rows.shape[0], 1)
        return validate_rewards(self._description, rewards, *shapes).flatten().float()
