"""Disputed judgments on the reward page."""

import re

import pytest

from rlhf.core.answer import Answer
from rlhf.storage import schema
from rlhf.storage.repositories import artifacts, checkpoints, judgments, raters
from tests.support.flask_client import open_page
from tests.support.reviews import add_review


def add_reviewed_judgment(stored, predicted, answer, probability=None, swapped=False):
    """Store one judgment, and a review that lists its pair with the probability `predicted`."""
    stored.add_pairs(1)
    [lease] = stored.lease_pairs(swapped=swapped)
    stored.write(checkpoints.add_checkpoint, checkpoints.Checkpoint(1, b"weights"), 10)
    stored.write(artifacts.request_artifacts, "review", stored.read(checkpoints.list_checkpoints))
    trace = {"score": 0, "mean": [0], "spread": [0]}
    results = {"labels": 1, "unfilmed": [], "best": [], "worst": [], "clips": {1: trace, 2: trace}}
    results["disputed"] = [{"pair": 1, "chance": predicted}]
    with stored.db.write() as tx:
        judgments.record_judgment(
            tx, stored.rater, lease.pair_id, lease.attempt, answer, None, probability=probability
        )
        artifacts.complete_artifact(tx, artifacts.claim_artifact(tx), results, None)


def read_disputes(stored):
    """Return each dispute's caption and the label of its pressed button."""
    html = open_page(stored).client.get(f"/runs/{stored.run.uid}/reward").text
    disputes = re.findall(r'"caption">Pair 1: (.+?)<.+?aria-pressed="true">(.+?)<', html, re.S)
    return [(" ".join(caption.split()), button) for caption, button in disputes]


@pytest.mark.parametrize(
    ("probability", "swapped", "predicted", "caption", "button"),
    [
        (None, False, 0.1, "local preferred left. The reward model predicts right.", "Left"),
        (0.7, False, 0.1, "local answered 70% left. The reward model predicts right.", "70% left"),
        (0.7, True, 0.9, "local answered 70% right. The reward model predicts left.", "70% right"),
    ],
)
def test_dispute_shows_the_training_target(
    stored, probability, swapped, predicted, caption, button
):
    add_reviewed_judgment(stored, predicted, Answer.LEFT, probability, swapped)
    assert read_disputes(stored) == [(caption, button)]


def test_probability_within_half_of_the_prediction_is_not_disputed(stored):
    add_reviewed_judgment(stored, 0.4, Answer.LEFT, 0.6)
    assert read_disputes(stored) == []


def test_correction_of_a_probability_can_be_reverted(stored):
    add_reviewed_judgment(stored, 0.1, Answer.LEFT, 0.7)
    for answer, button, target in ("right", "Right", 0), ("left", "70% left", 0.7):
        open_page(stored).submit_form("correct", judgment=1, answer=answer)
        assert read_disputes(stored)[0][1] == button
        assert stored.read(judgments.list_labels)[0].preference == target


def list_pair_numbers(stored, query):
    html = open_page(stored).client.get(f"/runs/{stored.run.uid}/reward?{query}").text
    return [int(number) for number in re.findall(r'"caption">Pair (\d+)', html)]


def test_every_dispute_is_on_a_page_and_only_that_page_is_queued_for_rendering(stored):
    stored.add_pairs(8, video=None)
    with stored.db.write() as tx:
        tx.execute(schema.jobs.delete())
    stored.record_answers(
        stored.write(raters.get_or_create_rater, "oracle", "synthetic"), "left " * 8
    )
    add_review(stored, 8)
    assert list_pair_numbers(stored, "page=2") == list_pair_numbers(stored, "page=9") == [7, 8]
    assert [job.clip_id for job in stored.list_rows(schema.jobs)] == [13, 14, 15, 16]
    assert list_pair_numbers(stored, "") == [1, 2, 3, 4, 5, 6]


def test_corrections_are_listed_without_a_review_until_they_are_undone(stored):
    stored.add_pairs(2)
    stored.record_answers(stored.rater, "left cant_tell")
    for judgment_id in 1, 2:
        open_page(stored).submit_form("correct", judgment=judgment_id, answer="tie")
    assert list_pair_numbers(stored, "answers=corrected") == [2, 1]
    open_page(stored).submit_form("correct", judgment=2, answer="cant_tell")
    assert list_pair_numbers(stored, "answers=corrected") == [1]
