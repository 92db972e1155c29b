"""The reward of a terminal step of a custom environment."""

from contextlib import closing

import numpy as np
import pytest

from rlhf.config.resolution import resolve_settings
from rlhf.config.tasks import find_task
from rlhf.data.rollouts import RolloutSource
from rlhf.data.trajectory_buffer import TrajectoryBuffer
from rlhf.reward.function import RewardFunction
from rlhf.reward.preference import compute_absorbing_weight
from tests.support.toy_envs import (
    SMALL_SETTINGS,
    EarlyTerminationEnv,
)


@pytest.mark.parametrize("constant", [1.0, -1.0])
def test_constant_reward_is_indifferent_to_termination(monkeypatch, constant):
    monkeypatch.setattr(
        RewardFunction, "_normalize_scores", lambda _, scores: np.full(scores.shape[1], constant)
    )
    task, random = find_task(EarlyTerminationEnv), np.random.default_rng(0)
    settings = resolve_settings(task, SMALL_SETTINGS | {"gamma": 0.9, "rater": "oracle"})
    with closing(task.make_vector_env(settings)) as env:
        source = RolloutSource(env, task.spaces, rollout_steps=64, recorded_count=1, seed=0)
        rollout = source.collect_rollout(lambda _: random.integers(2, size=env.num_envs))
    buffer = TrajectoryBuffer(capacity=64, min_steps=0, clip_steps=4, random=random)
    buffer.add_rollout(rollout.recorded)
    absorbing_weight = compute_absorbing_weight(settings.gamma, task.episode_steps)
    reward_function = RewardFunction(None, buffer, std=1, absorbing_weight=absorbing_weight)

    rewards, _ = reward_function.score_rollout(rollout.transitions, source.step)
    assert (terminated := rollout.transitions.terminated).any()
    # A terminal step's reward is the discounted return of an infinite episode.
    assert rewards[terminated] == pytest.approx(constant / (1 - 0.9))
