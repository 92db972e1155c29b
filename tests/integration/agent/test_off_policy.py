import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
import torch

import rlhf
from rlhf.evaluation.episodes import read_checkpoint
from tests.support.queries import read_true_rewards
from tests.support.toy_envs import RandomEnv
from tests.support.trained_runs import load_policy_vector, patch_script

SETTINGS = {"rater": "oracle", "labels": 10, "threads": 1, "rounds": 2, "steps": 1200, "envs": 2}
SETTINGS |= {"fit_updates": 2, "width": 16, "minibatch": 16}


class CliffEnv(gym.Env):
    """The action is the velocity. Reaching 1 terminates the episode. Every step earns `reward`."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, reward):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        self.position, self.step_count = np.zeros(1, dtype=np.float32), 0
        return self.position, {}

    def step(self, action):
        self.position = (self.position + 0.3 * action).clip(-1, 1)
        self.step_count += 1
        return self.position, self.reward, self.position[0] == 1, self.step_count == 20, {}


def read_tensors(name):
    return safetensors.numpy.load(read_checkpoint(name, None)[1].weights)


def test_sac_resumes_with_its_optimizers_and_temperature():
    rlhf.train("Pendulum-v1", name="run", **SETTINGS)
    before = read_tensors("run")

    rlhf.resume("run", steps=2400)

    after = read_tensors("run")
    for part in "actor", "critic", "temperature":
        key = f"{part}_optimiser/0.step"
        assert 0 < before[key] < after[key]
    assert after["temperature/log_value"] < before["temperature/log_value"] < 0
    env = rlhf.make_env("Pendulum-v1")
    action, _ = rlhf.load_policy("run").predict(env.reset(seed=0)[0])
    assert action in env.action_space
    assert np.isfinite(rlhf.evaluate("run", episodes=1)["true_return"])


@pytest.mark.parametrize("sign", [1, -1])
def test_sac_learns_a_target_position_and_keeps_it_after_a_resume(monkeypatch, sign):
    """The cart's rail runs from -1 m to 1 m. Random play is about 0.8 m from the target."""
    patch_script(monkeypatch, "pendulum", lambda state, _: -abs(state.qpos[..., 0] - sign * 0.5))
    settings = {"labels": 50, "steps": 7000, "rounds": 5, "width": 32, "minibatch": 64}
    settings |= {"learning_rate": 5e-3, "gamma": 0.9, "threads": 1}
    rlhf.train("pendulum", name="run", rater="oracle", **settings)
    rewards = read_true_rewards()
    assert rewards[0] < -0.5 and np.mean(rewards[-4:]) > -0.3

    rlhf.resume("run", steps=12_000)

    assert np.mean(read_true_rewards()[len(rewards) :]) > -0.3


@pytest.mark.parametrize(("reward", "expected_steps"), [(1, range(20, 21)), (-1, range(4, 8))])
def test_sac_avoids_or_seeks_termination_as_the_rater_prefers(reward, expected_steps):
    settings = SETTINGS | {"labels": 40, "steps": 4000, "envs": 8, "fit_updates": 30}
    rlhf.train(factory := lambda: CliffEnv(reward), name="run", learning_rate=5e-3, **settings)
    assert rlhf.evaluate("run", episodes=1, task=factory)["true_return"] / reward in expected_steps


def test_weights_do_not_depend_on_the_thread_count():
    for thread_count in 1, 2:
        rlhf.train("reacher", name=f"run{thread_count}", **SETTINGS | {"threads": thread_count})
    assert read_tensors("run1")["actor_optimiser/0.step"] > 0
    assert torch.equal(load_policy_vector("run1"), load_policy_vector("run2"))


def test_loaded_policy_can_be_saved_and_traced():
    rlhf.train("reacher", name="run", **SETTINGS)
    policy, observations = rlhf.load_policy("run"), torch.randn(5, 10)
    policy.save("policy.pt")
    restored = type(policy).load("policy.pt", device="cpu")
    exported = torch.export.export(restored, (observations.flip(0), True)).module()
    expected, _ = policy.predict(observations.numpy())
    actions = restored.decode_action(exported(observations, True).detach().numpy())
    np.testing.assert_allclose(actions, expected, atol=1e-6)


@pytest.mark.parametrize(
    "task", ["CartPole-v1", "pong", lambda: RandomEnv(action_space=gym.spaces.Box(0, np.inf, (1,)))]
)
def test_sac_refuses_discrete_and_unbounded_actions(task):
    with pytest.raises(rlhf.UserError, match="cannot use SAC"):
        rlhf.train(task, algo="sac", rater="oracle")


def test_short_resume_and_branch_take_a_gradient_step_for_every_eighth_step():
    def count_updates(name):
        return read_tensors(name)["critic_optimiser/0.step"]

    first = rlhf.train("reacher", name="run", **SETTINGS | {"first_steps": 600, "steps": 2400})
    first_count = count_updates("run")

    branch = rlhf.train("reacher", name="branch", branch_from="run", steps=400)
    resumed = rlhf.resume("run", steps=first.steps + 400)

    assert count_updates("branch") - first_count == branch.steps // 8
    assert count_updates("run") - first_count == (resumed.steps - first.steps) // 8
    with pytest.raises(rlhf.UserError, match="sac, which has no epochs"):
        rlhf.train("reacher", branch_from="run", epochs=3)
