"""Loading a run's reward model, fitted to the labels as they stand, for use with any algorithm."""

import copy
import logging
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlhf.config.components import Components
from rlhf.config.tasks import restore_task
from rlhf.core.errors import UserError
from rlhf.core.transitions import Array, Transitions
from rlhf.envs.base import Task
from rlhf.envs.spaces import conform_value, get_shapes, strip_space
from rlhf.networks.devices import configure_torch
from rlhf.networks.serialization import load_parts
from rlhf.reward.factory import make_reward_trainer
from rlhf.reward.function import compute_terminal_values
from rlhf.reward.networks.ensemble import RewardEnsemble
from rlhf.reward.preference import compute_absorbing_weight, standardize_scores
from rlhf.reward.trainer import RewardTrainer
from rlhf.storage.database import Database
from rlhf.storage.location import Location
from rlhf.storage.repositories import checkpoints, clips, judgments, pairs, raters
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.storage.repositories.runs import Run

_REFERENCE_PAIRS = 100


class Reward:
    """A fitted reward, standardized to mean 0 and standard deviation 1 over the run's clips."""

    def __init__(self, ensemble: RewardEnsemble, task: Task, reference: torch.Tensor) -> None:
        self.ensemble, self._task, self._reference = ensemble, task, reference
        self.observation_space, self.action_space = (
            task.spaces.observation_space,
            task.spaces.action_space,
        )

    def predict(
        self,
        observations: Any,
        actions: Any,
        next_observations: Any,
        terminated: Any = False,
        env_rewards: Any = None,
    ) -> tuple[Array, Array]:
        """Return the ensemble's mean reward and standard deviation, for one step or a batch.

        `env_rewards`, the environment's own, are needed only by a run with --prior-reward env.
        """
        spaces = self._task.spaces
        steps = spaces.encode_transitions(observations, actions, next_observations, terminated)
        if self.corrects_env_reward:
            if np.shape(env_rewards) != steps.terminated.shape or env_rewards is None:
                raise UserError(
                    "This reward corrects the environment's. Pass that too, as env_rewards=, "
                    "with one value for each step."
                )
            steps = steps.replace_arrays(true_rewards=np.array(env_rewards, dtype=np.float32))
        return self.score_transitions(steps)

    @property
    def corrects_env_reward(self) -> bool:
        return bool(self.ensemble.prior and self.ensemble.prior.is_env_reward)

    def __call__(
        self,
        observations: Any,
        actions: Any,
        next_observations: Any,
        terminated: Any = False,
        env_rewards: Any = None,
    ) -> Array:
        return self.predict(observations, actions, next_observations, terminated, env_rewards)[0]

    def wrap(self, env: gym.Env[Any, Any], gamma: float = 0.99) -> gym.Env[Any, Any]:
        """Return `env` with this reward. A termination also pays its absorbing state's value."""
        for name in "observation_space", "action_space":
            given, expected = getattr(env, name), getattr(self, name)
            if get_shapes(strip_space(given)) != get_shapes(strip_space(expected)):
                raise UserError(f"This reward needs the {name} {expected}, and was given {given}.")
        return _RewardWrapper(self._task.spaces.restore_statistics(env), self, self._task, gamma)

    def score_transitions(self, transitions: Transitions) -> tuple[Array, Array]:
        """As `predict`, for encoded transitions."""
        mean, std = self.compute_tensors(transitions)
        return mean.view(shape := transitions.terminated.shape).numpy(), std.view(shape).numpy()

    def compute_tensors(self, transitions: Transitions) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the (all steps,) mean and standard deviation, in a way that can be traced."""
        scores = standardize_scores(self.ensemble.score_transitions(transitions), self._reference)
        std, mean = torch.std_mean(scores, dim=0, correction=0)
        return mean, std


class _RewardWrapper(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], reward: Reward, task: Task, gamma: float) -> None:
        super().__init__(env)
        self._reward, self._spaces = reward, task.spaces
        self._absorbing_weight = compute_absorbing_weight(gamma, task.episode_steps)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        arguments: dict[str, Any] = {"seed": seed, "options": options}
        observation, info = self.env.reset(**{k: v for k, v in arguments.items() if v is not None})
        self._observation = conform_value(self._spaces.observation_space, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        # Copies, since an environment may change its action or its observation in place.
        observation, true_reward, terminated, truncated, info = self.env.step(copy.deepcopy(action))
        spaces, previous = self._spaces, self._observation
        self._observation = conform_value(spaces.observation_space, observation)
        action = conform_value(spaces.action_space, action)
        step = spaces.encode_transitions(previous, action, self._observation, bool(terminated))
        if self._reward.corrects_env_reward:
            step = step.replace_arrays(true_rewards=np.array(true_reward, np.float32).reshape(()))
        reward, std = self._reward.score_transitions(step)
        value = compute_terminal_values(
            lambda t: self._reward.score_transitions(t)[0], step, self._absorbing_weight
        )
        info = {**(info or {}), "true_reward": true_reward, "reward_spread": float(std)}
        return observation, float(reward + value), bool(terminated), bool(truncated), info


def load_reward(
    run: str,
    db: Location = None,
    reward_network: Any = None,
    reward_loss: Any = None,
    prior_reward: Any = None,
) -> Reward:
    """Return the reward of RUN or RUN@STEP. None of the task's code is loaded.

    The last three arguments name an imported or unimportable component again.
    """
    with Database(db) as database:
        with database.read() as tx:
            stored, checkpoint = checkpoints.resolve_checkpoint(tx, run)
            clip_ids = pairs.sample_clip_ids(tx, stored.id, _REFERENCE_PAIRS)
        if not clip_ids:
            raise UserError(f"{run!r} has no fitted reward.")
        given = {"reward_network": reward_network, "reward_loss": reward_loss}
        given["prior_reward"] = prior_reward
        components = Components.from_options(given, stored.trusted)
        stored = replace(stored, settings=components.rename_settings(stored.settings))
        ensemble = load_current_trainer(database, run, stored, checkpoint, components).ensemble
        scores = [ensemble.score_transitions(clips.fetch_clip(database, id_)) for id_ in clip_ids]
    return Reward(ensemble, restore_task(stored.task, stored.task_spec), torch.cat(scores, dim=1))


def restore_trainer(run: Run, checkpoint: Checkpoint, components: Components) -> RewardTrainer:
    """Return the reward trainer as it was at `checkpoint`."""
    task = restore_task(run.task, run.task_spec)
    trainer = make_reward_trainer(task, run.settings, components, run.settings.seed)
    load_parts(trainer.parts, checkpoint.weights)
    trainer.continue_from(checkpoint.label_set)
    return trainer


def load_current_trainer(
    db: Database, reference: str, run: Run, checkpoint: Checkpoint, components: Components
) -> RewardTrainer:
    """Restore the reward that `reference`, RUN or RUN@STEP, resolved to. A refit is not stored.

    If a label that it was fitted to has changed or gone, a new ensemble is fitted. Labels that
    came after the newest checkpoint are added for RUN, but not for RUN@STEP.
    """
    with db.read() as tx:
        labels = judgments.list_labels(tx, run.id)
        error_rates = raters.get_error_rates(run, raters.list_raters(tx, run.id))
    trainer, names_step = restore_trainer(run, checkpoint, components), reference != run.name
    if trainer.is_fitted and not run.settings.fit_updates:  # frozen
        return trainer
    if not labels:
        raise UserError(f"{reference!r} has no fitted reward, as it has no labels that count.")
    if names_step and not trainer.is_fitted:
        raise UserError(f"{reference!r} had not fitted its reward yet. Name a later step.")
    if not trainer.label_set.is_prefix_of(labels):
        trainer.reset()
    elif names_step or trainer.label_set.size == len(labels):
        return trainer
    logging.getLogger("rlhf").warning(
        f"The labels of {run.name!r} have changed since step {checkpoint.step:,}. Fitting its "
        f"reward to the {len(labels):,} that stand."
    )
    with configure_torch(run.settings.core_count, trainer.ensemble.is_expensive):
        trainer.fit(labels, partial(clips.fetch_clip, db), error_rates, run.settings.rounds)
    return trainer
