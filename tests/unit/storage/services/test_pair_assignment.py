"""Assigning practice, check and comparison pairs."""

import pytest

from rlhf import UserError
from rlhf.core.answer import Answer
from rlhf.storage.repositories import comparisons, gold_pairs, judgments, pairs, raters, runs
from rlhf.storage.services import pair_assignment, quality
from tests.support.clips import encode_random_pair

pytestmark = pytest.mark.usefixtures("each_database")


def assign_pairs(stored, rater):
    with stored.db.write() as tx:
        return pair_assignment.assign_pairs(
            tx, runs.get_run(tx, stored.run.id), raters.get_rater(tx, rater.id), 0
        )


def answer_all_pairs(stored, rater, answer=Answer.LEFT):
    """Returns each pair's purpose and clips."""
    shown = []
    while leases := assign_pairs(stored, rater):
        stored.record_answer(leases[0], answer, rater)
        shown.append((leases[0].purpose, {leases[0].left_clip_id, leases[0].right_clip_id}))
    return shown


@pytest.mark.parametrize("purpose", ["practice", "check"])
def test_gold_clips_are_not_also_labelled(stored, purpose):
    stored.add_pairs(2)
    stored.update_study(check_every=1)
    [(rater, _)] = stored.invite_raters("a")
    stored.write(gold_pairs.add_gold_pair, 1, purpose, 1, "")
    shown = answer_all_pairs(stored, rater)
    assert [each for each, clips in shown if clips == {1, 2}] == [purpose]
    assert ("training", {3, 4}) in shown


def test_late_label_is_rejected_after_practice_feedback(stored):
    stored.add_pairs(1)
    [(rater, _)] = stored.invite_raters("a")
    [training_lease] = assign_pairs(stored, rater)
    stored.write(gold_pairs.add_gold_pair, 1, "practice", 1, "")
    assert answer_all_pairs(stored, rater) == [("practice", {1, 2})]
    with pytest.raises(UserError, match="already answered for those clips"):
        stored.record_answer(training_lease, rater=rater)


def test_undo_does_not_reopen_pair_with_gold_copy(stored):
    stored.add_pairs(1)
    stored.record_answer(*stored.lease_pairs())
    stored.write(gold_pairs.add_gold_pair, 1, "practice", 1, "")
    stored.undo_answer()
    assert stored.read(pairs.count_remaining_answers) == 0


def test_practice_pair_does_not_return_as_check(stored):
    stored.add_pairs(2)
    stored.update_study(check_every=1)
    [(rater, _)] = stored.invite_raters("a")
    stored.write(gold_pairs.add_gold_pair, 1, "practice", 1, "")
    answer_all_pairs(stored, rater)
    stored.write(gold_pairs.add_gold_pair, 1, "check", 1, "")
    assert answer_all_pairs(stored, rater) == []


def test_corrected_check_is_rescored(stored):
    stored.add_pairs(1)
    stored.update_study(check_every=1)
    [(rater, _)] = stored.invite_raters("a")
    stored.write(gold_pairs.add_gold_pair, 1, "check", 1, "")
    answer_all_pairs(stored, rater, Answer.TIE)
    for expected, accuracy in (1, 0), (0.5, 1):
        stored.write(gold_pairs.add_gold_pair, 1, "check", expected, "")
        record = quality.assess_quality(stored.db, stored.run.id).records[-1]
        assert (record.checks, record.check_accuracy) == (1, accuracy)
    assert assign_pairs(stored, rater) == []


def test_comparison_answered_by_excluded_rater_is_reassigned(stored, run_json):
    sides = [
        comparisons.ComparedAgent(name, 1, [(encode_random_pair(5)[0], b"video", None)])
        for name in "xy"
    ]
    stored.write(comparisons.add_comparison, *sides)
    first, second = (rater for rater, _ in stored.invite_raters("a", "b"))
    [lease] = assign_pairs(stored, first)
    run_json("raters", "exclude", "run", "a")
    stored.record_answer(lease, rater=first)
    assert [purpose for purpose, _ in answer_all_pairs(stored, second)] == ["comparison"]
    stored.write(
        lambda tx, _: judgments.retract_judgment(
            tx, first, judgments.find_undoable_judgment_id(tx, first)
        )
    )
    assert (
        stored.read(pairs.count_remaining_answers)
        == stored.write(pairs.count_remaining_answers, "comparison")
        == 0
    )
