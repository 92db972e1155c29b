"""`Reward.wrap` returns the same rewards as `Reward.predict`."""

import gymnasium as gym
import numpy as np
import pytest

import rlhf
from tests.support.toy_envs import (
    train_run,
)


class MutatingEnv(gym.Env):
    """Scales its action in place, and returns `terminated` as an array."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, dtype=np.float32), {}

    def step(self, action):
        action *= 10
        observation = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return observation, float(action[0]), observation > 0.9, False, {}


def test_wrapper_matches_predict_if_env_mutates_action():
    train_run(MutatingEnv)
    reward = rlhf.load_reward("run")
    env, action = reward.wrap(MutatingEnv(), gamma=0), np.float32([0.3])
    observation, terminated = env.reset(seed=0)[0], False
    while not terminated:
        next_observation, actual, terminated, _, _ = env.step(action.copy())
        assert actual == pytest.approx(
            float(reward(observation, action, next_observation, terminated))
        )
        observation = next_observation
