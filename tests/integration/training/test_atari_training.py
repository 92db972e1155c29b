import pytest
import torch

import rlhf
from rlhf.envs.registry import TASKS
from tests.support.queries import find_latest_checkpoint, query_run
from tests.support.settings import TINY_GAME
from tests.support.trained_runs import load_policy_vector, patch_script, restore_training_state


def train_run(name="run", task="breakout", **options):
    defaults = {"rater": "oracle", "labels": 8, "steps": 576, "device": "cpu", "first_fit": 1}
    defaults |= {"clip_seconds": 0.4, "candidates": 2, "width": 32}
    return rlhf.train(task, name=name, **defaults | TINY_GAME | options)


def test_seed_determines_the_run_and_a_checkpoint_restores_it():
    train_run("run"), train_run("same seed"), train_run("other seed", seed=1)
    assert torch.equal(load_policy_vector(), load_policy_vector("same seed"))
    assert not torch.equal(load_policy_vector(), load_policy_vector("other seed"))
    checkpoint = query_run(find_latest_checkpoint)
    assert restore_training_state(checkpoint).make_checkpoint() == checkpoint

    result = rlhf.evaluate("run", episodes=2)
    assert result == rlhf.evaluate("same seed", episodes=2) and result["true_return"] >= 0


@pytest.mark.parametrize("options", [{"reward": "true"}, {"recipe": "paper"}, {"filmed": 9}])
def test_all_zero_rewards_give_finite_weights(options):
    assert train_run(task="enduro", **options).status == "finished"
    assert load_policy_vector().isfinite().all()


def test_scripted_baseline_is_invariant_to_the_reward_scale(monkeypatch):
    task = TASKS["enduro-keep-pace"]
    for name, scale in {"run": 1, "scaled": 64, "negated": -1}.items():
        patch_script(monkeypatch, task.name, lambda ram, scale=scale: scale * task.script(ram))
        train_run(name, task=task.name, reward="true")
    scaled_distance, negated_distance = (
        (load_policy_vector(name) - load_policy_vector()).norm() for name in ("scaled", "negated")
    )
    assert scaled_distance < negated_distance / 20


def test_game_without_a_preset_trains_and_warns_of_the_missing_mask(caplog):
    assert train_run(task="ale/carnival").task == "ALE/Carnival-v5"
    assert "no score mask for ALE/Carnival-v5" in caplog.text


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("algo", ["ppo", "a2c"])
def test_run_moves_between_gpu_and_cpu(capsys, algo):
    train_run(device="auto", algo=algo)
    assert "Training on cuda" in capsys.readouterr().out
    assert rlhf.load_policy("run").device.type == "cpu"
    assert rlhf.resume("run", labels=10, device="cpu").labels == 10
    assert rlhf.resume("run", labels=12, device="cuda").labels == 12
    assert load_policy_vector().isfinite().all()
