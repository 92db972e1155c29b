"""Fitting a policy to another's actions: behavioral cloning, and DAgger (Ross et al., 2011)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor
from torch.nn.functional import mse_loss

from rlhf.agent.external import ExternalPolicy
from rlhf.agent.policy import Policy, SacPolicy
from rlhf.agent.weight_copy import copy_weights
from rlhf.core.transitions import Array
from rlhf.envs.base import TaskEnv

_BATCH_SIZE, _LEARNING_RATE = 256, 2e-3
_MAX_EPOCHS, _MIN_UPDATES = 60, 100
_SAC_LOG_STD, _MAX_SQUASHED_ACTION = -1.8, 0.98
_ENTROPY_BONUS = 0.1  # for discrete actions, so that the clone still explores
_DAGGER_ROUNDS = 4
_TRIAL_STEPS, _MAX_COPY_ERROR = 200, 0.01
_RANDOM_ACTION_SHARE = 0.05  # in the first round, so that its states vary


def clone_behavior(
    policy: Policy, rows: Array, actions: Array, max_updates: int, on_step: Callable[[], None]
) -> None:
    """Fit `policy` to the agent's `actions` at encoded observations, and fix its normalizers."""
    policy.update_statistics(rows[np.random.permutation(len(rows))[:4096]])
    policy.freeze_statistics()
    inputs, targets = torch.from_numpy(rows), torch.from_numpy(actions)
    update_count = min(max_updates, max(_MIN_UPDATES, _MAX_EPOCHS * len(rows) // _BATCH_SIZE))
    optimizer = torch.optim.Adam(policy.parameters(), _LEARNING_RATE, fused=True)
    for update in range(update_count):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - update / update_count)
        indices = torch.randint(len(rows), (_BATCH_SIZE,))
        batch = inputs[indices].to(policy.device), targets[indices].to(policy.device)
        _compute_imitation_loss(policy, *batch).backward()
        optimizer.step()
        optimizer.zero_grad()
        on_step()


def transfer_policy(
    source: ExternalPolicy,
    policy: Policy,
    env: TaskEnv,
    step_count: int,
    max_updates: int,
    on_step: Callable[[], None],
) -> str:
    """Make `policy` act as `source` does, within `step_count` steps. Return how that was done."""
    collector = _Collector(source, env, on_step)
    collector.collect_steps(min(_TRIAL_STEPS, step_count))
    initial_state = {key: value.clone() for key, value in policy.state_dict().items()}
    if copy_weights(source, policy, collector.rows):
        if measure_error(policy, collector.rows, collector.actions) < _MAX_COPY_ERROR:
            policy.freeze_statistics()
            return "Copied its weights."
        policy.load_state_dict(initial_state)
    for round_index in range(_DAGGER_ROUNDS):
        collector.collect_steps(
            math.ceil(step_count / _DAGGER_ROUNDS), policy if round_index else None
        )
        clone_behavior(
            policy, collector.rows, collector.actions, max_updates // _DAGGER_ROUNDS, on_step
        )
    error = measure_error(policy, collector.rows, collector.actions)
    return (
        f"Distilled it from {len(collector.rows):,} steps, with a mean action error of {error:.3f}."
    )


@torch.no_grad()
def measure_error(policy: Policy, rows: Array, actions: Array) -> float:
    """Return the mean absolute error of continuous actions, or the share of wrong choices."""
    stride = 1 + len(rows) // 1024
    inputs, actions = torch.from_numpy(rows[::stride]).to(policy.device), actions[::stride]
    predicted = policy.bound_action(policy._predict(inputs, deterministic=True).cpu().numpy())
    errors = np.abs(predicted.reshape(actions.shape) - actions)
    return float((errors if isinstance(policy.action_space, Box) else errors > 0).mean())


class _Collector:
    """Gathers the source's actions, in states that it or the student reaches."""

    def __init__(self, source: ExternalPolicy, env: TaskEnv, on_step: Callable[[], None]) -> None:
        self._source, self._env, self._on_step = source, env, on_step
        self._rows, self._actions = list[Array](), list[Array]()
        self._observation = env.reset(seed=int(np.random.randint(2**31)))[0]
        env.action_space.seed(int(np.random.randint(2**31)))

    def collect_steps(self, count: int, student: Policy | None = None) -> None:
        env, spaces = self._env, self._env.task.spaces
        for _ in range(count):
            mask = env.get_action_mask()
            action = self._source.choose_action(self._observation, mask)
            self._rows.append(spaces.encode_observations(self._observation).copy())
            self._actions.append(spaces.to_agent_actions(action))
            if student:
                action, _ = student.predict(
                    self._observation, deterministic=False, action_masks=mask
                )
            elif np.random.random() < _RANDOM_ACTION_SHARE:
                action = env.sample_action()
            else:
                action = spaces.to_env_actions(self._actions[-1])  # within its bounds
            self._observation, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                self._observation = env.reset()[0]
            self._on_step()
        self.rows, self.actions = np.stack(self._rows), np.stack(self._actions)


def _compute_imitation_loss(policy: Any, inputs: Tensor, actions: Tensor) -> Tensor:
    """Continuous actions fit only the mean: the noise stays wide enough to explore."""
    if isinstance(policy, SacPolicy):
        mean, log_std, _ = policy.actor.get_action_dist_params(inputs)
        squashed = actions.new_tensor(policy.scale_action(actions.cpu().numpy()))
        loss = mse_loss(mean.tanh(), squashed.clamp(-_MAX_SQUASHED_ACTION, _MAX_SQUASHED_ACTION))
        return loss + 0.01 * (log_std - _SAC_LOG_STD).square().mean()
    distribution = policy.get_distribution(inputs)
    if isinstance(policy.action_space, Box):
        return mse_loss(distribution.mode(), actions)
    log_probs = distribution.log_prob(actions.float())
    return -torch.mean(log_probs + _ENTROPY_BONUS * distribution.entropy())
