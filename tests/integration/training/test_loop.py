from itertools import cycle

import numpy as np
import pytest
import torch

import rlhf
from rlhf.core.answer import Answer
from rlhf.feedback.raters import SYNTHETIC_RATERS
from rlhf.feedback.scheduler import QueryScheduler
from rlhf.storage import schema
from rlhf.storage.repositories import judgments, pairs, runs
from tests.support.queries import find_latest_checkpoint, query_run, read_true_rewards
from tests.support.settings import TINY
from tests.support.trained_runs import (
    list_table_rows,
    load_policy_vector,
    patch_script,
    restore_training_state,
)


def train_run(name="run", **options):
    settings = {"rater": "oracle", "labels": 20, "steps": 4096, "first_fit": 2, "candidates": 3}
    return rlhf.train("reacher", name=name, **settings | TINY | options)


def have_equal_policies(first_name, second_name):
    return torch.equal(load_policy_vector(first_name), load_policy_vector(second_name))


def test_policy_depends_on_the_true_reward_only_through_labels(monkeypatch):
    train_run("run")
    train_run("baseline", reward="true")
    answers = iter([row.answer for row in list_table_rows(schema.judgments)])

    random = np.random.default_rng(0)
    patch_script(monkeypatch, "reacher", lambda state, _: random.normal(size=state.qpos.shape[:-1]))
    train_run("randomized baseline", reward="true")
    train_run("other judgments")
    monkeypatch.setitem(SYNTHETIC_RATERS, "oracle", lambda *_: Answer(next(answers)))
    train_run("same judgments")

    assert read_true_rewards("same judgments") != read_true_rewards("run")
    assert have_equal_policies("same judgments", "run")
    # Controls: the policies differ wherever the randomized reward is an input of training.
    assert not have_equal_policies("other judgments", "run")
    assert not have_equal_policies("randomized baseline", "baseline")


def test_seed_determines_the_run_regardless_of_threads_and_database_contents():
    train_run("first", rater="noisy", seed=3)
    train_run("same seed", rater="noisy", seed=3, threads=2)
    train_run("other seed", rater="noisy", seed=4)
    assert have_equal_policies("first", "same seed")
    assert not have_equal_policies("first", "other seed")


@pytest.mark.parametrize("rater", SYNTHETIC_RATERS)
def test_synthetic_rater_spends_the_exact_budget_without_render_jobs(rater):
    run = train_run(rater=rater, labels=40)
    assert (run.status, run.labels, run.steps) == ("finished", 40, 4096)
    assert (query_run(judgments.count_labels).answers > 40) == (rater == "skipping")
    assert len(list_table_rows(schema.clips)) == 2 * query_run(pairs.count_training_pairs)
    assert list_table_rows(schema.jobs) == []


@pytest.mark.parametrize("selector", ["variance", "information"])
def test_pairs_record_selector_and_step_and_follow_the_schedule(selector):
    train_run(labels=100, steps=8192, warmup=0.25, label_decay=0.25, select=selector)
    rows = list_table_rows(schema.pairs)
    assert [pair.agent_step == rows[0].agent_step for pair in rows] == [True] * 25 + [False] * 75
    for pair in rows:
        assert pair.selection == (selector if pair.number > 25 and pair.number % 10 else "random")
        assert (pair.predicted is None) == (pair.number <= 25)
    assert 30 < sum(row.swapped for row in list_table_rows(schema.judgments)) < 70


def test_single_member_falls_back_to_random_selection_with_a_warning(caplog):
    train_run(members=1, select="variance")
    assert {pair.selection for pair in list_table_rows(schema.pairs)} == {"random"}
    assert "chosen at random" in caplog.text


def test_equal_returns_give_ties_and_one_warning(monkeypatch, caplog):
    patch_script(monkeypatch, "reacher", lambda state, _: np.ones(state.qpos.shape[:-1]))
    train_run()
    assert {row.answer for row in list_table_rows(schema.judgments)} == {"tie"}
    assert caplog.text.count("no signal") == 1
    assert load_policy_vector().isfinite().all()


def test_run_ends_when_most_answers_are_cant_tell(monkeypatch):
    answers = iter([Answer.LEFT] * 5)
    monkeypatch.setitem(SYNTHETIC_RATERS, "oracle", lambda *_: next(answers, Answer.CANT_TELL))
    run = train_run()
    assert (run.status, run.labels) == ("finished", 5)
    with pytest.raises(rlhf.UserError, match="nothing to learn"):
        train_run("no labels")
    assert query_run(runs.get_run, "no labels").status == "failed"


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
@pytest.mark.parametrize("algo", ["ppo", "a2c", "trpo"])
def test_single_label_and_minibatch_of_one_give_finite_weights(algo):
    run = train_run(algo=algo, labels=1, steps=600, envs=1, rollout_steps=65, minibatch=64)
    assert run.labels == 1
    assert load_policy_vector().isfinite().all()


def test_run_shorter_than_one_rollout_collects_all_labels():
    run = train_run(steps=1)
    assert (run.labels, run.steps) == (20, 2 * 8 * 64)  # a warm-up rollout and a training rollout


def test_checkpoint_restores_networks_optimizers_and_step():
    train_run(seed=np.int64(1))
    checkpoint = query_run(find_latest_checkpoint)
    state = restore_training_state(checkpoint)
    assert state.make_checkpoint() == checkpoint
    assert state.reward_updater.trainer.is_fitted and state.agent.policy.optimizer.state


def test_last_fit_is_saved_after_a_checkpoint_taken_while_waiting_for_labels(monkeypatch):
    train_run("run")
    request_labels, shortfalls = QueryScheduler.request_labels, cycle([1, 0])
    monkeypatch.setattr(
        QueryScheduler, "request_labels", lambda *args: next(shortfalls) or request_labels(*args)
    )
    monkeypatch.setattr("rlhf.training.recorder._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("rlhf.training.loop._WAIT_SECONDS", 0)
    train_run("delayed")
    assert query_run(find_latest_checkpoint, "delayed") == query_run(find_latest_checkpoint)
