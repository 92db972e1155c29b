"""Minimal custom environments, and helpers that train small runs."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np

import rlhf
from tests.support.paths import EXAMPLES
from tests.support.settings import TINY

SMALL_SETTINGS = TINY | {
    "envs": 4,
    "first_steps": 1,
    "recent_steps": 512,
    "minibatch": 64,
    "fit_batch": 4,
    "labels": 12,
    "steps": 512,
}
IMAGE_SPACE = gym.spaces.Box(0, 255, (20, 33, 3), np.uint8)

_database_cache: dict[str, bytes] = {}


def train_run(task="reacher", name="run", **options):
    """Train with an oracle rater and `SMALL_SETTINGS`, which `options` override."""
    return rlhf.train(task, name=name, **{"rater": "oracle"} | SMALL_SETTINGS | options)


def train_cached_run(task="reacher", **options):
    """Create ./rlhf.db with the run "run". Equal arguments train only once per process."""
    path, key = Path("rlhf.db"), repr((task, sorted(options.items())))
    assert not path.exists()
    if key in _database_cache:
        path.write_bytes(_database_cache[key])
        return
    train_run(task, **options)
    assert not Path("rlhf.db-wal").exists()
    _database_cache[key] = path.read_bytes()


def copy_examples():
    """Copy the example environments' modules to the working directory."""
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)


class RandomEnv(gym.Env):
    """Returns random observations, validates its actions, and ends after `episode_steps`."""

    def __init__(
        self,
        observation_space=None,
        action_space=None,
        episode_steps=5,
        reward=1.0,
        truncates=False,
    ):
        self.observation_space = observation_space or gym.spaces.Box(-1, 1, (2,))
        self.action_space = action_space or gym.spaces.Discrete(2)
        self.episode_steps, self.reward, self.truncates = episode_steps, reward, truncates

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.step_count += 1
        done = self.step_count == self.episode_steps
        terminated, truncated = done and not self.truncates, done and self.truncates
        return self.observation_space.sample(), self.reward, terminated, truncated, {}


class EarlyTerminationEnv(gym.Env):
    """Action 1 terminates the episode. The observation is the step count; the reward is None."""

    observation_space, action_space = gym.spaces.Box(0, 100, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return np.zeros(1, dtype=np.float32), {}

    def step(self, action):
        self.step_count += 1
        return np.float32([self.step_count]), None, action == 1, self.step_count == 20, {}
