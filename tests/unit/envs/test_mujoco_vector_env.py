from dataclasses import replace

import numpy as np
import pytest

from rlhf.envs.mujoco.presets import MUJOCO_TASKS
from rlhf.envs.mujoco.vector_env import MujocoVectorEnv
from rlhf.envs.registry import TASKS


@pytest.mark.parametrize("task", MUJOCO_TASKS, ids=lambda task: task.name)
def test_vector_env_matches_the_single_env(task):
    env = task.make_env()
    vector_env = MujocoVectorEnv(replace(task, reset_noise=0), 3, episode_steps=50, thread_count=2)
    env.reset(seed=5), env.action_space.seed(0)
    np.testing.assert_array_equal(vector_env.reset(seed=5)[0][0], env.reset()[0])
    for _ in range(10):
        action = env.action_space.sample()
        observations, rewards, *_ = vector_env.step(np.tile(action, (3, 1)))
        expected_observation, expected_reward, *_ = env.step(action)
        np.testing.assert_allclose(observations[0], expected_observation, atol=1e-4)
        assert rewards[0] == pytest.approx(expected_reward, abs=1e-4)
    assert not np.array_equal(observations[0], observations[1])


def test_pendulum_reset_noise_moves_the_cart_but_not_the_pole():
    observations, _ = MujocoVectorEnv(TASKS["pendulum"], 64, episode_steps=10).reset(seed=0)
    cart_position, pole_angle, cart_velocity, _ = observations.T
    assert cart_position.std() > 0.2 and cart_velocity.std() > 0.2
    assert abs(cart_position).max() < 0.7 and abs(pole_angle).max() < 0.02


def test_truncation_returns_the_final_observation_and_resets_in_the_same_step():
    env = MujocoVectorEnv(replace(TASKS["pendulum"], reset_noise=0), 2, episode_steps=10)
    env.reset(seed=0)
    results = [env.step(np.full((2, 1), 3.0)) for _ in range(10)]
    observations, _, _, truncated, infos = zip(*results, strict=True)
    assert np.argwhere(truncated).tolist() == [[4, 1], [9, 0]]
    assert infos[-1]["final_obs"][0, 0] > 0.5  # the cart's position
    assert abs(observations[-1][0, 0]) < 0.02
