"""Warm starts from an earlier run, and deleting that run or its raters."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch

import rlhf
from rlhf.core.answer import Answer
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, judgments, raters, runs
from rlhf.storage.services import exclusion
from tests.support.queries import query_run
from tests.support.settings import TINY
from tests.support.toy_envs import (
    SMALL_SETTINGS,
    train_cached_run,
    train_run,
)

TRANSITIONS = [np.random.default_rng(0).normal(size=(50, width)) for width in (10, 2, 10)]
RETRAIN_SETTINGS = TINY | {"steps": 1024}


def read_labels(name):
    def query_labels(tx, run_id):
        labels = judgments.list_labels(tx, run_id)
        return [
            (clips.load_clip(tx, label.first_clip_id).actions.sum(), label.preference)
            for label in labels
        ]

    return query_run(query_labels, name)


def load_parameters(name):
    return torch.nn.utils.parameters_to_vector(rlhf.load_policy(name).parameters())


def test_labels_from_copies_labels_and_can_add_more():
    train_cached_run(clip_seconds=0.2)
    summary = rlhf.train(
        "reacher",
        name="b",
        labels_from="run",
        members=2,
        reward_width=9,
        algo="a2c",
        **RETRAIN_SETTINGS,
    )
    assert (summary.status, read_labels("b")) == ("finished", read_labels("run"))
    train_run(name="c", labels_from="b", labels=20)
    assert read_labels("c")[:12] == read_labels("run") and len(read_labels("c")) == 20


def test_reward_from_keeps_reward_model_frozen():
    train_cached_run()
    rlhf.train("reacher", name="b", reward_from="run", seed=1, width=7, steps=1024)
    with Database() as db, db.write() as tx:
        [rater] = raters.invite_raters(tx, 2, [], 1)
        judgments.add_imported_judgment(tx, rater, 1, Answer.TIE, False)
        exclusion.set_excluded(tx, raters.get_rater(tx, rater.id), True)
    rlhf.resume("b", steps=4096)
    before, after = (rlhf.load_reward(name).predict(*TRANSITIONS) for name in ("run", "b"))
    assert np.array_equal(before, after) and before[0].std() > 0 < before[1].min()
    assert rlhf.load_reward("b")(*(array[0] for array in TRANSITIONS)) == pytest.approx(
        before[0][0], abs=1e-5
    )


def test_branch_from_starts_at_named_checkpoint():
    train_cached_run(steps=2560)
    rlhf.train("reacher", name="b", branch_from="run@1,000", steps=256, learning_rate=1e-12)
    assert torch.allclose(load_parameters("b"), load_parameters("run@1024"), atol=1e-6)
    assert not torch.allclose(load_parameters("b"), load_parameters("run"), atol=1e-6)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("cheetah", {"labels_from": "run"}, "observation space"),
        ("Reacher-v5", {"labels_from": "run"}, "does not fit"),
        ("reacher", {"labels_from": "run", "labels": 5}, "brings 12"),
        ("reacher", {"labels_from": "run", "clip_seconds": 1}, "clip_seconds has to be 0.5"),
        ("reacher", {"reward_from": "run", "rater": "oracle"}, "rater has to be none"),
        ("reacher", {"branch_from": "run", "width": 5}, "width has to be 64"),
        ("reacher", {"rater": "none"}, "--labels-from"),
    ],
)
def test_incompatible_warm_start_is_rejected(task, options, message):
    train_cached_run()
    with pytest.raises(rlhf.UserError, match=message):
        rlhf.train(task, **options)
    assert len(query_run(lambda tx, _: tx.execute(schema.runs.select()).all())) == 1


def test_delete_needs_confirmation_and_keeps_shared_clips(run_cli, monkeypatch):
    train_cached_run()
    rlhf.train("reacher", name="b", labels_from="run", **RETRAIN_SETTINGS)
    expected_labels = read_labels("b")
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    assert run_cli("delete", "run")[0] == 1 and read_labels("run") == expected_labels
    assert run_cli("delete", "run")[0] == 0 and read_labels("b") == expected_labels
    assert rlhf.resume("b", steps=2048).status == "finished"
    assert run_cli("delete", "b", "--yes")[0] == 0
    with Database() as db, db.read() as tx:
        assert not any(
            tx.execute(table.select()).first() for table in schema.metadata.sorted_tables
        )


def test_rater_is_erased_from_runs_that_copied_their_labels(run_json):
    train_cached_run()
    with Database() as db:
        with db.write() as tx:
            [rater] = raters.invite_raters(tx, 1, ["Ann Zq"], 0)
            judgments.add_imported_judgment(tx, rater, 1, Answer.TIE, False)
        rlhf.train("reacher", name="b", labels_from="run", **RETRAIN_SETTINGS)
    assert len(read_labels("b")) == 13
    assert run_json("raters", "forget", "run", "Ann Zq", "--yes")["runs"] == ["run", "b"]
    assert b"Ann Zq" not in Path("rlhf.db").read_bytes()
    assert rlhf.resume("b").labels == SMALL_SETTINGS["labels"]


@pytest.mark.parametrize("options", [{"rater": "oracle"}, {}])
def test_branch_of_true_reward_run_collects_labels(options):
    train_cached_run(reward="true")
    branch = rlhf.train("reacher", name="b", branch_from="run", labels=20, **options)
    assert branch.labels == 20


@pytest.mark.parametrize("source", ["run", "unrated-branch"])
def test_branch_with_more_labels_keeps_rater(source, monkeypatch):
    monkeypatch.setattr(
        "rlhf.api.WebServices", lambda *_: pytest.fail("The run uses a human rater.")
    )
    train_cached_run(rater="mistaken")
    rlhf.train("reacher", name="unrated-branch", branch_from="run")
    assert rlhf.train("reacher", name="b", branch_from=source, labels=16).labels == 16
    assert query_run(runs.get_run, "b").settings.rater == "mistaken"
