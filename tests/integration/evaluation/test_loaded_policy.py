"""Tracing, saving and copying the policy that `load_policy` returns."""

import copy
from functools import cache

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlhf
from rlhf.agent.policy import NumpyTanh
from rlhf.config.tasks import load_task
from rlhf.evaluation.episodes import read_checkpoint, restore_policy
from tests.support.settings import TINY, TINY_GAME
from tests.support.toy_envs import (
    IMAGE_SPACE,
    RandomEnv,
    train_cached_run,
)

CUSTOM_SPACES = {
    "box": {"action_space": spaces.Box(10, 20, (2,))},
    "dict": {
        "observation_space": spaces.Dict(image=IMAGE_SPACE, choice=spaces.Discrete(3)),
        "action_space": spaces.Box(3, 9, (2, 2)),
    },
    "image": {
        "observation_space": IMAGE_SPACE,
        "action_space": spaces.MultiDiscrete([2, 3], start=[-1, 4]),
    },
    "discrete": {
        "observation_space": spaces.Discrete(4),
        "action_space": spaces.Discrete(3, start=5),
    },
}
PRESET_SETTINGS = {"reacher": TINY, "pong": TINY_GAME}


class DeterministicPolicy(torch.nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observations):
        return self.policy(observations, deterministic=True)


@cache
def make_env_factory(name):
    return lambda: RandomEnv(**CUSTOM_SPACES[name])


def train_task(name):
    """Train for one rollout, and return the task."""
    task = name if name in PRESET_SETTINGS else make_env_factory(name)
    train_cached_run(task, reward="true", steps=1, **PRESET_SETTINGS.get(name, {}))
    return task


@cache
def collect_observations(task, count=12):
    with rlhf.make_env(task) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        env.observation_space.seed(0)
        return [env.step(env.action_space.sample())[0] for _ in range(count)]


def predict_actions(policy, observations):
    return np.array([policy.predict(value, deterministic=True)[0] for value in observations])


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("name", [*PRESET_SETTINGS, *CUSTOM_SPACES])
def test_traced_policy_matches_trained_policy(name):
    task = train_task(name)
    observations, policy = collect_observations(task), rlhf.load_policy("run")
    inputs = torch.as_tensor(np.array([*map(policy.encode_observation, observations)]))
    run, checkpoint = read_checkpoint("run", None)
    trained_policy = restore_policy(run, load_task(run, task), checkpoint)
    with torch.no_grad():
        traced = torch.jit.trace(DeterministicPolicy(policy), inputs[:1], check_trace=False)
        outputs = traced(inputs)
        torch.testing.assert_close(outputs, policy(inputs, deterministic=True))
        exported = torch.export.export(DeterministicPolicy(policy), (inputs.flip(0),))
        torch.testing.assert_close(exported.module()(inputs), outputs)
        expected_values = trained_policy.predict_values(inputs)
    actions, values, _ = outputs
    assert len(values.unique()) > 1
    tolerance = 0.02 if name == "pong" else 1e-5  # Atari tasks may train in bfloat16
    torch.testing.assert_close(values, expected_values, atol=tolerance, rtol=tolerance)
    expected_actions = predict_actions(policy, observations)
    np.testing.assert_allclose(policy.decode_action(actions.numpy()), expected_actions, atol=1e-5)
    assert policy.state_dict().keys() == trained_policy.state_dict().keys()
    assert not any(isinstance(module, NumpyTanh) for module in policy.modules())


@pytest.mark.parametrize("name", [*PRESET_SETTINGS, *CUSTOM_SPACES])
def test_saved_or_copied_policy_predicts_equal_actions(name):
    observations, policy = collect_observations(train_task(name)), rlhf.load_policy("run")
    expected_actions = predict_actions(policy, observations)
    for original in policy, copy.deepcopy(policy):
        original.save("policy.pt")
        loaded = type(policy).load("policy.pt", device="cpu")
        for restored in original, loaded, copy.deepcopy(loaded):
            np.testing.assert_array_equal(predict_actions(restored, observations), expected_actions)
