"""The reward that the agent gets: the ensemble's scores, normalized over recent behavior."""

from collections import deque
from collections.abc import Callable
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from rlhf.core.transitions import Array, Transitions
from rlhf.data.trajectory_buffer import TrajectoryBuffer
from rlhf.reward.preference import normalize_rewards, standardize_scores
from rlhf.reward.trainer import RewardTrainer

_REFERENCE_STEPS = 2048
_REFERENCE_ABSORBING_STATES = 100  # without these, their rewards could dwarf all others
_EXPENSIVE_REFERENCE_LIFETIME = 8 * _REFERENCE_STEPS


def compute_terminal_values(
    compute_rewards: Callable[[Transitions], Array], transitions: Transitions, weight: float
) -> Array:
    """Return `weight` times the reward of the absorbing state after each termination, else 0.

    So a termination is worth what raters make of it, whatever the reward's sign.
    """
    values = np.zeros(transitions.terminated.shape, dtype=np.float32)
    if (mask := transitions.terminated).any():
        values[mask] = compute_rewards(transitions[mask].to_absorbing_state()) * weight
    return values


class RewardFunction:
    """With no `trainer`, it is the true reward. With no `std`, that is not normalized.

    Its normalization is renewed after a fit, and otherwise every `reference_lifetime` steps.
    `has_changed` says whether the last `score_rollout` renewed it.
    """

    def __init__(
        self,
        trainer: RewardTrainer | None,
        buffer: TrajectoryBuffer,
        std: float | None,
        absorbing_weight: float,
        reference_lifetime: int = 0,
        optimism: float = 0,
    ) -> None:
        self._trainer, self._buffer = trainer, buffer
        self._std, self._absorbing_weight = std, absorbing_weight
        self._optimism, self._bonus_weight = optimism, 0.0
        self._absorbing_states: deque[Transitions] = deque(maxlen=_REFERENCE_ABSORBING_STATES)
        self._step_scores = self._reference = torch.empty(0)
        self._reference_expiry, self._reference_pairs = 0, trainer and trainer.pairs
        if trainer and trainer.ensemble.is_expensive:
            reference_lifetime = max(reference_lifetime, _EXPENSIVE_REFERENCE_LIFETIME)
        self._reference_lifetime, self.has_changed = reference_lifetime, False

    def score_rollout(
        self, rollout: Transitions, step: int, exploration: float = 0
    ) -> tuple[Array, dict[str, float]]:
        """Update the normalization, and return the rollout's (time, envs) rewards and metrics."""
        scores, metrics = self._score_transitions(rollout), {}
        if self._std:
            self._update_reference(rollout, step)
        if self.has_changed:  # only then is a replay buffer relabeled
            self._bonus_weight = self._optimism * exploration
        if self._trainer:
            metrics["predicted_reward"] = float(scores.mean()) - self._trainer.baseline
            metrics |= self._trainer.measure_parts(rollout, scores)
        if len(scores) > 1:
            standardized = standardize_scores(scores, self._step_scores)
            metrics["disagreement"] = float(standardized.std(0).mean())
        return self._convert_scores(rollout, scores), metrics

    def relabel(self, transitions: Transitions) -> Array:
        """Return the rewards of any transitions, normalized as the last rollout's were."""
        return self._convert_scores(transitions, self._score_transitions(transitions))

    def score_indices(self, indices: Array) -> Tensor:
        """(...) buffer indices -> (members, ...). Clips overlap, so each step is scored once."""
        distinct, inverse = np.unique(indices, return_inverse=True)
        size = self._trainer.ensemble.max_batch_steps if self._trainer else len(distinct)
        parts = map(
            self._buffer.get_transitions, np.split(distinct, range(size, len(distinct), size))
        )
        return torch.cat([*map(self._score_transitions, parts)], dim=1)[
            :, torch.from_numpy(inverse)
        ]

    def _score_transitions(self, transitions: Transitions) -> Tensor:
        """Return (members, all steps)."""
        if self._trainer:
            return self._trainer.ensemble.score_transitions(transitions)
        return torch.from_numpy(transitions.true_rewards).reshape(1, -1)

    def _convert_scores(self, transitions: Transitions, scores: Tensor) -> Array:
        def compute_rewards(steps: Transitions) -> Array:
            return self._normalize_scores(self._score_transitions(steps))

        rewards = self._normalize_scores(scores).reshape(transitions.terminated.shape)
        values = compute_terminal_values(compute_rewards, transitions, self._absorbing_weight)
        return np.asarray(rewards + values)

    def _normalize_scores(self, scores: Tensor) -> Array:
        if not self._std:
            return scores[0].numpy()
        return normalize_rewards(scores, self._reference, self._std, self._bonus_weight).numpy()

    def _score_reference_steps(self) -> Tensor:
        return self.score_indices(self._buffer.sample_steps(_REFERENCE_STEPS))

    def _update_reference(self, rollout: Transitions, step: int) -> None:
        if rollout.terminated.any():
            states = rollout[rollout.terminated][:_REFERENCE_ABSORBING_STATES].to_absorbing_state()
            self._absorbing_states.extend(states[index] for index in range(len(states.absorbing)))
        pairs = self._trainer and self._trainer.pairs  # each fit replaces that object
        self.has_changed = step >= self._reference_expiry or pairs is not self._reference_pairs
        if not self.has_changed:
            return
        self._reference_expiry, self._reference_pairs = step + self._reference_lifetime, pairs
        self._reference = self._step_scores = self._score_reference_steps()
        if self._absorbing_states:
            states = Transitions.stack(
                [*islice(cycle(self._absorbing_states), _REFERENCE_ABSORBING_STATES)]
            )
            self._reference = torch.cat([self._reference, self._score_transitions(states)], dim=1)


class ReplayRewardFunction(RewardFunction):
    """Normalized over the labeled steps, which span the run as a replay buffer does.

    So the scale does not grow as behavior converges, and it is the same after a resume.
    """

    def _score_reference_steps(self) -> Tensor:
        if not (self._trainer and self._trainer.pairs):
            return super()._score_reference_steps()
        return self._trainer.sample_scores(_REFERENCE_STEPS, np.random.default_rng(0))
