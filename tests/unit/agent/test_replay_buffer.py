import gymnasium as gym
import numpy as np
import pytest

from rlhf.agent.replay_buffer import RelabeledReplayBuffer
from rlhf.core.transitions import Transitions


def fill_buffer(capacity, step_count, env_count=1, n_steps=1, terminal=-1, truncated=-1):
    """Observations count from 0. The action is their negative, and the true reward 3 times them."""
    space = gym.spaces.Box(-100, 100, (1,))
    buffer = RelabeledReplayBuffer(
        capacity, space, space, "cpu", env_count, encoded_action_size=1, n_steps=n_steps, gamma=0.5
    )
    values = np.arange(step_count * env_count, dtype=np.float32).reshape(-1, env_count, 1)
    counts = values[..., 0]
    rollout = Transitions.create(values, -values, values + 1, counts == terminal)
    rollout = rollout.replace_arrays(true_rewards=3 * counts, truncated=counts == truncated)
    for rows in slice(3), slice(3, None):
        buffer.add_rollout(rollout[rows], values[rows] / 100, np.ones_like(counts[rows]))
    np.random.seed(0)
    return buffer


@pytest.mark.parametrize("step_count", [6, 13])
def test_relabeling_covers_every_stored_transition_after_wraparound(monkeypatch, step_count):
    monkeypatch.setattr("rlhf.agent.replay_buffer._RELABEL_VALUES", 6)
    buffer = fill_buffer(8, step_count, env_count=2, terminal=2 * step_count - 3)
    for compute_rewards, factor in [
        (lambda transitions: transitions.actions[..., 0], -1),
        (lambda transitions: transitions.true_rewards, 3),
    ]:
        buffer.relabel(compute_rewards)
        batch = buffer.sample_with_recency(200, 0)
        assert batch.observations.unique().tolist() == [*range(2 * step_count - 8, 2 * step_count)]
        assert (batch.rewards == factor * batch.observations).all()
        assert (batch.dones == (batch.observations == 2 * step_count - 3)).all()


def test_multi_step_return_stops_at_episode_ends_and_at_the_newest_step():
    batch = fill_buffer(20, 8, n_steps=3, terminal=3, truncated=5).sample_with_recency(200, 0)
    columns = batch.observations, batch.rewards, batch.discounts * (1 - batch.dones)
    assert {*zip(*(column.flatten().tolist() for column in columns), strict=True)} == {
        *[(0, 1.75, 0.125), (1, 1.75, 0), (2, 1.5, 0), (3, 1, 0)],
        *[(4, 1.5, 0.25), (5, 1, 0.5), (6, 1.5, 0.25), (7, 1, 0.5)],
    }


def test_relabeling_reports_a_truncation_as_no_termination():
    buffer = fill_buffer(20, 8, terminal=3, truncated=5)
    buffer.relabel(lambda transitions: transitions.terminated)
    assert buffer.rewards[:8, 0].tolist() == [0, 0, 0, 1, 0, 0, 0, 0]


def test_recent_share_is_drawn_from_the_newest_fifth():
    batch = fill_buffer(50, 70).sample_with_recency(5000, 0.5)
    assert (batch.observations >= 60).float().mean() == pytest.approx(0.5 + 0.5 / 5, abs=0.03)
