import numpy as np
import torch

from rlhf.agent.registry import make_agent
from rlhf.core.settings import Settings
from rlhf.data.rollouts import RolloutSource
from rlhf.envs.mujoco.vector_env import MujocoVectorEnv
from rlhf.envs.registry import TASKS


def collect_rollout(task, agent, rollout_steps, episode_steps):
    env = MujocoVectorEnv(task, 2, episode_steps)
    source = RolloutSource(env, task.spaces, rollout_steps=rollout_steps, recorded_count=2, seed=0)
    return source.collect_rollout(agent.act).transitions


def test_truncated_episode_bootstraps_from_value_estimate():
    task = TASKS["pendulum"]
    agent = make_agent(task, Settings(envs=2, rollout_steps=8, gamma=0.9), seed=0)
    with torch.no_grad():
        agent.policy.value_net.weight.zero_()
        agent.policy.value_net.bias.fill_(10)  # 1 / (1 - gamma): exact for a constant reward of 1
    rollout = collect_rollout(task, agent, rollout_steps=8, episode_steps=3)
    agent._fill_buffer(rollout, np.ones((8, 2), dtype=np.float32))
    assert rollout.truncated.sum() > 2
    np.testing.assert_allclose(agent.algorithm.rollout_buffer.advantages, 0, atol=1e-5)


def test_transitions_hold_clipped_actions_and_the_rollout_buffer_unclipped_ones():
    task = TASKS["reacher"]
    agent = make_agent(task, Settings(envs=2, rollout_steps=64, log_std=1.0), seed=0)
    rollout = collect_rollout(task, agent, rollout_steps=64, episode_steps=50)
    agent._fill_buffer(rollout, rollout.true_rewards)
    sampled_actions = agent.algorithm.rollout_buffer.actions
    assert np.abs(sampled_actions).max() > 1
    np.testing.assert_array_equal(rollout.actions, sampled_actions.clip(-1, 1))
