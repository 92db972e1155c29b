"""A replay buffer whose rewards follow the reward model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from rlhf.core.transitions import Array, Transitions

_RECENT_WINDOW = 0.2  # of the buffer
_RELABEL_VALUES = 2**20  # observation values in one call, which bounds the temporary memory


class RelabeledReplayBuffer(NStepReplayBuffer):
    """It also keeps what `relabel` needs: encoded actions, and true rewards for a baseline."""

    def __init__(self, *args: Any, encoded_action_size: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._encoded_actions = np.zeros((*self.dones.shape, encoded_action_size), dtype=np.float32)
        self._true_rewards = np.zeros_like(self.rewards)

    def add_rollout(self, rollout: Transitions, agent_actions: Array, rewards: Array) -> None:
        """Append (time, envs) transitions, in place of the oldest once the buffer is full."""
        end = self.pos + len(agent_actions)
        rows = np.arange(self.pos, end)[-self.buffer_size :] % self.buffer_size
        for array, values in (
            (self.observations, rollout.observations),
            (self.next_observations, rollout.next_observations),
            (self.actions, agent_actions),
            (self.rewards, rewards),
            (self.dones, rollout.done),
            (self.timeouts, rollout.truncated & ~rollout.terminated),
            (self._encoded_actions, rollout.actions),
            (self._true_rewards, rollout.true_rewards),
        ):
            array[rows] = values[-self.buffer_size :]
        self.pos, self.full = end % self.buffer_size, self.full or end >= self.buffer_size

    def relabel(self, compute_rewards: Callable[[Transitions], Array]) -> None:
        stored = self.observations, self._encoded_actions, self.next_observations
        transitions = Transitions.create(*stored, self.dones > self.timeouts)
        transitions = transitions.replace_arrays(true_rewards=self._true_rewards)
        row_count = max(1, _RELABEL_VALUES // self.observations[0].size)
        for start in range(0, self.size(), row_count):
            rows = slice(start, min(start + row_count, self.size()))
            self.rewards[rows] = compute_rewards(transitions[rows])

    def sample_with_recency(self, count: int, recent_probability: float) -> ReplayBufferSamples:
        """Draw each from the newest fifth with `recent_probability`, and otherwise from all."""
        spans = np.where(np.random.random(count) < recent_probability, _RECENT_WINDOW, 1)
        ages = (np.random.random(count) * spans * self.size()).astype(int)
        return self._get_samples((self.pos - 1 - ages) % self.buffer_size)
