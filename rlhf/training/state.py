"""The parts of a run that a checkpoint holds."""

import logging
from dataclasses import dataclass

from rlhf.agent.protocol import Agent
from rlhf.core.errors import UserError
from rlhf.core.settings import is_user_component
from rlhf.data.rollouts import TrajectorySource
from rlhf.networks.serialization import Parts, dump_parts, load_parts
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.training.reward_updater import RewardUpdater


@dataclass(frozen=True)
class TrainingState:
    source: TrajectorySource
    agent: Agent
    reward_updater: RewardUpdater

    def make_checkpoint(self) -> Checkpoint:
        version, label_set = (
            self.reward_updater.label_set_version,
            self.reward_updater.trainer.label_set,
        )
        return Checkpoint(self.source.step, dump_parts(self._parts), version, label_set)

    def load_checkpoint(self, checkpoint: Checkpoint) -> None:
        """If a user's reward network no longer fits its weights, it is fitted again."""
        trainer = self.reward_updater.trainer
        try:
            load_parts(self._parts, checkpoint.weights, checkpoint.step, complete=True)
        except UserError as error:
            name = trainer.options.reward_network
            if not (is_user_component(name) and trainer.options.fit_updates):
                raise
            load_parts(self.agent.parts, checkpoint.weights, checkpoint.step)
            trainer.reset()
            logging.getLogger("rlhf").warning(f"{name} has changed, and is fitted again. {error}")
        self.source.step = checkpoint.step
        self.reward_updater.label_set_version = checkpoint.label_set_version
        trainer.continue_from(checkpoint.label_set)

    @property
    def _parts(self) -> Parts:
        return {**self.agent.parts, **self.reward_updater.trainer.parts}
