"""Exported models give what `load_policy` and `load_reward` do, at any batch size."""

import json
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from torch.nn import Identity

import rlhf
from rlhf.exporting.onnx_file import build_model, make_output_format
from tests.support.paths import ROOT
from tests.support.settings import TINY_GAME
from tests.support.toy_envs import (
    IMAGE_SPACE,
    RandomEnv,
    copy_examples,
    train_run,
)

MIXED_OBSERVATIONS = spaces.Dict(
    camera=IMAGE_SPACE,
    gear=spaces.Discrete(3, start=1),
    joints=spaces.Tuple([spaces.Box(-1e-5, 1e-5, (2, 2)), spaces.MultiDiscrete([2, 3])]),
)
MIXED_ACTIONS = spaces.Dict(force=spaces.Box(2, 10, (2,)), tool=spaces.Discrete(3, start=-1))


class MaskedEnv(RandomEnv):
    def __init__(self):
        super().__init__(spaces.Discrete(4), spaces.MultiDiscrete([3, 2], start=[1, 0]))

    def action_masks(self):
        return np.array([1, 0, 1, 1, 1], bool)


def run_model(path, **inputs):
    session = onnxruntime.InferenceSession(path)
    outputs = session.run(None, {key: np.float32(value) for key, value in inputs.items()})
    return dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))


def pack_values(space, values):
    is_flat = isinstance(space, spaces.Dict)
    return np.stack([spaces.flatten(space, value) if is_flat else value for value in values])


def play_steps(task, count=7):
    env, steps = rlhf.make_env(task), []
    observation, _ = env.reset(seed=0)
    for _ in range(count):
        previous, action = observation, env.sample_action()
        observation, reward, terminated, truncated, _ = env.step(action)
        steps.append((previous, action, observation, terminated, reward))
        observation = env.reset()[0] if terminated or truncated else observation
    return env, steps


def assert_policy_matches(env, steps):
    rlhf.export_policy("run", "policy.onnx")
    policy, observations = rlhf.load_policy("run"), [step[0] for step in steps]
    actions = [policy.predict(each, deterministic=True)[0] for each in observations]
    expected = pack_values(env.action_space, actions)
    for count in 1, len(steps):
        batch = pack_values(env.observation_space, observations[:count])
        actual = run_model("policy.onnx", observation=batch)["action"]
        np.testing.assert_allclose(actual, expected[:count], atol=1e-4)
    return expected


def assert_reward_matches(env, steps, tolerance=1e-3):
    rlhf.export_reward("run", "reward.onnx")
    reward = rlhf.load_reward("run")
    expected = np.array([reward.predict(*step) for step in steps])
    before, actions, after, terminated, env_rewards = zip(*steps, strict=True)
    outputs = run_model(
        "reward.onnx",
        observation=pack_values(env.observation_space, before),
        action=pack_values(env.action_space, actions),
        next_observation=pack_values(env.observation_space, after),
        terminated=terminated,
        **({"prior_reward": env_rewards} if reward.corrects_env_reward else {}),
    )
    assert np.ptp(expected[:, 0]) > 2 * tolerance
    actual = np.stack([outputs["reward"], outputs["reward_std"]], axis=1)
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    return outputs


def test_sac_and_additive_reward_with_limb_heights_and_prior():
    options = {"labels": 12, "steps": 512, "fit_updates": 3, "rounds": 2, "threads": 1}
    rlhf.train("hopper", name="run", rater="oracle", prior_reward="env", **options)
    env, steps = play_steps("hopper")
    assert_policy_matches(env, steps)
    assert_reward_matches(env, steps)
    metadata = onnxruntime.InferenceSession("policy.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["inputs"])["observation"]["shape"] == [16]
    assert json.loads(metadata["action_repeat"]) == 4
    assert str(ROOT).encode() not in Path("reward.onnx").read_bytes()


def test_game_policy_and_convolutional_reward():
    rlhf.train("pong", name="run", rater="oracle", labels=4, steps=192, **TINY_GAME)
    env, steps = play_steps("pong", 30)
    assert assert_policy_matches(env, steps).shape == (30,)
    assert_reward_matches(env, steps, tolerance=0.2)  # `load_reward` may compute in bfloat16


def test_dictionaries_of_images_choices_and_rescaled_vectors():
    make_env = partial(RandomEnv, MIXED_OBSERVATIONS, MIXED_ACTIONS)
    train_run(make_env, labels=4, steps=256, algo="a2c")
    env, steps = play_steps(make_env)
    assert_policy_matches(env, steps)
    outputs = assert_reward_matches(env, steps)
    wrapped = rlhf.load_reward("run").wrap(gym.Wrapper(make_env()), gamma=0.5)
    wrapped.env.step = lambda _: (steps[4][2], 0, True, False, {})
    wrapped.env.reset = lambda: (steps[4][0], {})
    wrapped.reset()
    expected = outputs["reward"][4] + outputs["absorbing_reward"][4]  # gamma / (1 - gamma) is 1
    assert wrapped.step(steps[4][1])[1] == pytest.approx(expected, abs=1e-3)


def test_action_masks_probabilities_and_a_users_reward_network():
    copy_examples()
    train_run(MaskedEnv, algo="trpo", reward_network="residual_network:ResidualReward")
    rlhf.export_policy("run", "policy.onnx")
    masks = [[1, 0, 0, 0, 1], [0, 0, 1, 1, 0]]
    outputs = run_model("policy.onnx", observation=[0, 3], action_mask=masks)
    assert outputs["action"].tolist() == [[1, 1], [3, 0]]
    np.testing.assert_allclose(outputs["probabilities"], masks, atol=1e-6)
    assert_reward_matches(*play_steps(MaskedEnv))


def test_only_an_earlier_export_of_the_same_kind_is_replaced_without_force(run_cli):
    Path("mine.onnx").write_text("notes")
    code, _, errors = run_cli("export-reward", "run", "mine.onnx")
    assert code == 1 and "--force" in errors and Path("mine.onnx").read_text() == "notes"
    tensors = {"x": {"shape": []}}, {"y": {}}
    Path("out.onnx").write_bytes(build_model("policy", Identity(), lambda x: (-x,), *tensors, {}))
    make_output_format("policy").validate_path(Path("out.onnx"), force=False)
    assert "--force" in run_cli("export-reward", "run", "out.onnx")[2]


def test_missing_package_gives_its_install_command(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    code, _, errors = run_cli("export-policy", "run", "policy.onnx")
    assert code == 1 and "pip install onnx onnxruntime onnxscript" in errors
