"""What the training loop needs from an agent."""

from collections.abc import Callable
from typing import Protocol

from rlhf.agent.policy import Policy
from rlhf.core.transitions import Array, Transitions
from rlhf.networks.serialization import Parts


class Agent(Protocol):
    """A rollout is (time, envs) transitions: all that `act` has caused since the last one."""

    @property
    def policy(self) -> Policy: ...

    @property
    def parts(self) -> Parts:
        """The networks and optimizers that a checkpoint holds."""

    def act(self, observations: Array) -> Array:
        """Return exploratory actions within the agent's action space, for (envs, ...) inputs.

        An agent that can take discrete actions also accepts (envs, mask size) `masks`.
        """

    def observe_warmup(self, rollout: Transitions) -> None:
        """Take a rollout that was collected before there was a reward."""

    def observe_demonstrations(self, demonstrations: Transitions) -> None:
        """Take (steps,) whole episodes, before any rollout."""

    def anchor_policy(self) -> None:
        """Take `policy`, which has just been given a skill, as the one to stay near."""

    def update(
        self,
        rollout: Transitions,
        rewards: Array,
        relabel: Callable[[Transitions], Array] | None,
        progress: float,
        exploration: float = 0,
    ) -> dict[str, float]:
        """Learn from a rollout and its `rewards`, and return metrics.

        `relabel` gives the current reward of any transitions. It is None if the reward is as at
        the last call. `progress` runs from 0 to 1, and `exploration` from 1 to 0 as labels run out.
        """
