import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlhf
from rlhf.envs.mujoco.presets import MUJOCO_TASKS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [task.name for task in MUJOCO_TASKS])
def test_env_passes_check_env_and_never_terminates(name, tmp_path):
    env = rlhf.make_env(name)
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    step_count, truncated = 0, False
    while not truncated:
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        assert not terminated
        step_count += 1
    assert env.unwrapped.data.time == pytest.approx(env.task.episode_seconds)
    assert step_count * env.task.action_repeat == gym.spec(env.task.env_id).max_episode_steps
    assert list(tmp_path.iterdir()) == []  # no MUJOCO_LOG.TXT


@pytest.mark.parametrize(
    "name", ["cheetah", "swimmer", "ant", "reacher", "pendulum", "double-pendulum"]
)
def test_observations_and_actions_match_the_base_env(name):
    env = rlhf.make_env(name)
    base_env = gym.make(env.task.env_id).unwrapped
    assert env.action_space == base_env.action_space
    env.reset(seed=1), base_env.reset(seed=1), env.action_space.seed(1)
    for _ in range(20):
        action = env.action_space.sample()
        observation = env.step(action)[0]
        expected = [base_env.step(action)[0] for _ in range(env.task.action_repeat)][-1]
        if name == "ant":
            expected = expected[:27]  # without the contact forces
        np.testing.assert_allclose(observation, expected, rtol=1e-5, atol=1e-6)


def test_cheetah_reward_is_the_base_reward_without_control_cost():
    env, base_env = rlhf.make_env("cheetah"), gym.make("HalfCheetah-v5")
    env.reset(seed=1), base_env.reset(seed=1)
    action = np.ones(6, dtype=np.float32)
    assert env.step(action)[1] == pytest.approx(base_env.step(action)[4]["reward_forward"])
