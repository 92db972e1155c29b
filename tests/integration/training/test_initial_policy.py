"""--initial-policy, from each kind of source."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save
from sb3_contrib import ARS
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import rlhf
from rlhf.agent.external import load_external_policy
from rlhf.config.tasks import find_task
from rlhf.storage.repositories import runs
from tests.support.datasets import SLIDER, SliderExpert
from tests.support.queries import query_run

SMALL = {"rater": "oracle", "labels": 6, "rounds": 2, "fit_updates": 2, "threads": 1}
SMALL |= {"steps": 512, "envs": 2, "isolation": "none", "name": "run"}
OBSERVATIONS = np.float32([[-1, 1], [0.8, 0], [1.2, -1], [2, 1]])


def save_linear_model(path, weights, biases):
    weights, biases = np.float32(weights), np.float32(biases)
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["x", "weights", "biases"], ["y"])],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", len(weights)])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", len(biases)])],
        [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(biases, "biases")],
    )
    save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]), path)


def test_sac_weights_are_copied_and_later_runs_need_no_file(capsys):
    model = SAC(
        "MlpPolicy", gym.make("Slider-v0"), buffer_size=1, policy_kwargs={"net_arch": [24] * 2}
    )
    model.save("Agent.zip")
    Path("run.toml").write_text('initial_policy = "Agent.zip"')
    rlhf.train(SLIDER, config="run.toml", learning_rate=1e-9, **SMALL)
    assert "Copied its weights" in capsys.readouterr().out
    settings = query_run(runs.get_run).settings
    assert (settings.algo, settings.width) == ("sac", 24)

    Path("Agent.zip").write_text("another model")
    with pytest.raises(rlhf.UserError, match="has changed since"):
        rlhf.train(SLIDER, config="run.toml", or_resume=True, **SMALL)
    rlhf.resume("run", steps=600)
    rlhf.train(SLIDER, branch_from="run", name="branch", steps=64)
    expected, _ = model.predict(OBSERVATIONS, deterministic=True)
    np.testing.assert_allclose(rlhf.load_policy("branch").predict(OBSERVATIONS)[0], expected, 1e-3)


@pytest.mark.parametrize("algo", ["sac", "trpo"])
def test_distilled_skill_survives_training(algo):
    save_linear_model("expert.onnx", [[-3], [0]], [5])
    source = SliderExpert() if algo == "sac" else "expert.onnx"
    rlhf.train(SLIDER, initial_policy=source, algo=algo, **SMALL | {"steps": 2048})
    assert rlhf.evaluate("run")["true_return"] > -10  # a random policy gets about -40


def test_discrete_policy_of_another_algorithm_is_distilled():
    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=1, policy_kwargs={"net_arch": []})
    layer = model.policy.q_net.q_net[0].requires_grad_(False)
    layer.weight.zero_()[1, 2:], layer.bias[:] = 1, 0  # pushes the way that the pole falls
    model.save("agent.zip")
    rlhf.train("CartPole-v1", initial_policy="agent.zip", **SMALL | {"steps": 1024})
    assert rlhf.evaluate("run", episodes=2)["true_return"] > 100  # a random policy gets 22


def load_policy_file(model, env_id):
    model.save("agent.zip")
    task = find_task(env_id, {"isolation": "none"})
    return load_external_policy("agent.zip", "agent.zip", "none", task)


@pytest.mark.parametrize(
    ("algorithm", "env_id"), [(SAC, "Reacher-v5"), (TD3, "Pendulum-v1"), (DQN, "CartPole-v1")]
)
def test_trained_off_policy_model_needs_statistics_only_if_it_had_them(algorithm, env_id):
    def train_model(env):
        options = {"buffer_size": 16, "policy_kwargs": {"net_arch": [4]}, "seed": 0}
        return algorithm("MlpPolicy", env, **options).learn(8)

    assert load_policy_file(train_model(env_id), env_id).normalizer is None
    with pytest.raises(rlhf.UserError, match="trained under VecNormalize"):
        load_policy_file(train_model(VecNormalize(make_vec_env(env_id))), env_id)


def test_policy_without_an_optimizer_loads():
    model = ARS("LinearPolicy", "Slider-v0", zero_policy=False)
    action = load_policy_file(model, SLIDER).choose_action(OBSERVATIONS[0])
    assert action == model.predict(OBSERVATIONS[0], deterministic=True)[0]


def test_observations_are_not_normalized_twice():
    model = PPO("MlpPolicy", env := VecNormalize(make_vec_env("Slider-v0")))
    task = find_task(SLIDER, {"isolation": "none"})
    assert load_external_policy(model, "model", "none", task).normalizer is env
    assert load_external_policy(model, "model", "off", task).normalizer is None
    assert load_external_policy(model, "model", "none", find_task(env)).normalizer is None


def test_actor_waits_for_its_critic_across_a_resume():
    PPO("MlpPolicy", "Slider-v0").save("agent.zip")
    rlhf.train(SLIDER, initial_policy="agent.zip", **SMALL | {"steps": 256, "rollout_steps": 64})
    initial = rlhf.load_policy("run").action_net.weight
    rlhf.resume("run", steps=6 * 128)
    assert rlhf.load_policy("run").action_net.weight.equal(initial)
    rlhf.resume("run", steps=10 * 128)
    assert not rlhf.load_policy("run").action_net.weight.equal(initial)


def test_unusable_policies_are_refused_before_a_run_exists(run_cli):
    def get_error(*flags):
        code, _, errors = run_cli("train", "reacher", "--rater=oracle", "--initial-policy", *flags)
        assert code == 1 and errors.count("\n") == 1
        return errors

    PPO("MlpPolicy", "Pendulum-v1").save("pendulum.zip")
    assert all(shape in get_error("pendulum.zip") for shape in ("(3,)", "(10,)"))
    save_linear_model("small.onnx", [[-3], [0]], [5])
    assert all(shape in get_error("small.onnx") for shape in ("['n', 2]", "(10,)"))
    for name in "pendulum.zip", "small.onnx":
        Path(name).write_bytes(Path(name).read_bytes()[:60])
        assert f"Cannot load {name}" in get_error(name)
    assert "no file missing.zip" in get_error("missing.zip")
    assert "predict method" in get_error("json:loads")

    env = VecNormalize(make_vec_env("Reacher-v5"))
    PPO("MlpPolicy", env, n_steps=4, batch_size=4).learn(4).save("normalized.zip")
    assert "--vec-normalize" in get_error("normalized.zip")
    assert "Cannot load small.onnx" in get_error("normalized.zip", "--vec-normalize=small.onnx")
    assert not Path("rlhf.db").exists()
