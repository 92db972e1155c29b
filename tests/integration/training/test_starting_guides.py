"""The examples in the pages on starting points and on ONNX, with small budgets."""

import re
import shlex
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import rlhf
from tests.support.datasets import record_dataset
from tests.support.paths import ROOT
from tests.support.settings import format_flags

BUDGET = {"rater": "oracle", "steps": 512, "rounds": 2, "fit_updates": 2, "threads": 1}
TRAINING_BUDGET = BUDGET | {"envs": 2, "isolation": "none", "updates_per_step": 0.02}


@pytest.fixture
def run_page(run_cli, monkeypatch):
    monkeypatch.setitem(vars(rlhf), "train", partial(rlhf.train, **TRAINING_BUDGET))

    def run_page(name):
        """Run each block in order, and return the variables of the Python ones."""
        namespace, text = {}, (ROOT / "docs" / name).read_text()
        for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                code = code.replace("200_000", "1").replace("env).", "env, n_steps=16).")
                exec(code, namespace)
                continue
            for _, command, *arguments in map(shlex.split, code.splitlines()):
                budget = {"train": TRAINING_BUDGET, "label": BUDGET}.get(command, {})
                status, _, errors = run_cli(command, *arguments, *format_flags(budget))
                assert status == 0, errors
        return namespace

    return run_page


def test_initial_policy_page_copies_the_model_with_its_statistics(run_page):
    namespace = run_page("initial-policy.md")
    observations = np.float32([[1, 0, 0], [0, -1, 3], [-0.6, 0.8, -2]])
    normalized = namespace["env"].normalize_obs(observations)
    expected, _ = namespace["model"].predict(normalized, deterministic=True)
    # The run is too short for the actor to have left the wait for its critic.
    np.testing.assert_allclose(rlhf.load_policy("gentle").predict(observations)[0], expected, 1e-3)


def test_prior_reward_page_stores_both_parts(run_page):
    namespace = run_page("prior-reward.md")
    row = rlhf.load_metrics("corrected")[-1]
    assert row["prior_reward"] == pytest.approx(row["true_reward"], rel=1e-4)
    assert 0 < row["correction_share"] < 1
    up, down = np.float32([[1, 0, 0], [-1, 0, 0]])
    assert namespace["reward"](up, [0], up) > namespace["reward"](down, [0], down)


def test_dataset_page_writes_the_learned_reward(run_page, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    record_dataset(episode_count=4)
    record_dataset("expert-v0", gym.make("Pendulum-v1"), episode_count=1)
    namespace = run_page("datasets.md")
    np.testing.assert_allclose(namespace["episode"].rewards, namespace["rewards"], atol=1e-5)


def test_onnx_page_reaches_the_return_of_eval(run_page):
    episode_return = run_page("onnx.md")["episode_return"]
    assert episode_return == pytest.approx(rlhf.evaluate("swing", episodes=1)["true_return"], 1e-3)
