"""The agent reaches a known level of true reward."""

import numpy as np
import pytest

import rlhf
from tests.support.queries import read_true_rewards
from tests.support.settings import TINY, TINY_GAME
from tests.support.trained_runs import patch_script


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "ppo"},
        {"algo": "a2c", "rollout_steps": 16},
        {"algo": "trpo"},
        {"recipe": "paper"},
        {"reward": "true"},
    ],
    ids=lambda options: next(iter(options.values())),
)
@pytest.mark.parametrize("sign", [1, -1])
def test_agent_learns_a_planted_reward(monkeypatch, options, sign):
    """The reward is the cart's signed position, on a rail from -1 m to 1 m."""
    patch_script(monkeypatch, "pendulum", lambda state, _: sign * state.qpos[..., 0])
    settings = TINY | {"labels": 40, "steps": 13_200, "fit_updates": 15, "epochs": 5} | options
    rlhf.train("pendulum", name="run", rater="oracle", **settings)
    rewards = read_true_rewards()
    assert abs(rewards[0]) < 0.3 and np.mean(rewards[-3:]) > 0.6


def test_cheetah_learns_to_run_with_the_default_agent_and_reward():
    settings = {"labels": 60, "steps": 24_000, "rounds": 6, "threads": 1}
    rlhf.train("cheetah", name="run", rater="oracle", **settings)
    assert rlhf.evaluate("run", episodes=2)["true_return"] > 700  # a random policy gets about 0


@pytest.mark.parametrize(("algo", "rollout_steps"), [("ppo", 32), ("a2c", 16)])
def test_agent_learns_a_planted_reward_in_an_atari_game(monkeypatch, algo, rollout_steps):
    """The reward is 1 with Breakout's paddle at the left edge. A random policy gets about 0.45."""
    patch_script(monkeypatch, "breakout", lambda ram: (191 - int(ram[72])) / 136)
    settings = TINY_GAME | {"algo": algo, "rollout_steps": rollout_steps, "envs": 4, "filmed": 4}
    settings |= {"labels": 80, "steps": 4000, "warmup": 0.6, "clip_seconds": 0.3}
    settings |= {"first_steps": 600, "fit_updates": 10, "fit_batch": 8}
    rlhf.train("breakout", name="run", rater="oracle", device="cpu", **settings)
    rewards = read_true_rewards()
    assert np.mean(rewards[-len(rewards) // 5 :]) > 0.85
