import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rlhf import UserError
from rlhf.core.answer import Answer
from rlhf.storage import schema
from rlhf.storage.repositories import judgments
from tests.support.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("each_database")


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("answer", [Answer.LEFT, Answer.RIGHT])
def test_label_prefers_chosen_clip_on_either_side(stored, swapped, answer):
    stored.add_pairs(1)
    [lease] = stored.lease_pairs(swapped=swapped)
    stored.record_answer(lease, answer)
    [label], [row] = stored.read(judgments.list_labels), stored.list_rows(schema.judgments)
    winner = label.first_clip_id if label.preference else label.second_clip_id
    assert winner == (lease.left_clip_id if answer is Answer.LEFT else lease.right_clip_id)
    assert (row.rater_id, row.swapped, row.seconds) == (stored.rater.id, swapped, 1.5)
    assert row.created_at == pytest.approx(time.time(), abs=60)


def test_tie_is_a_label_and_cant_tell_is_not(stored):
    stored.add_pairs(2)
    for lease, answer in zip(stored.lease_pairs(2), [Answer.CANT_TELL, Answer.TIE], strict=True):
        stored.record_answer(lease, answer)
    assert [label.preference for label in stored.read(judgments.list_labels)] == [0.5]
    assert stored.read(judgments.count_labels) == (2, 1, 1)


def test_retry_is_idempotent_even_after_undo(stored):
    stored.add_pairs(1)
    [lease] = stored.lease_pairs()
    stored.record_answer(lease)
    stored.record_answer(lease)
    with pytest.raises(UserError, match="already answered"):
        stored.record_answer(lease, Answer.RIGHT)
    stored.undo_answer()
    stored.record_answer(lease)
    assert len(stored.list_rows(schema.judgments)) == 1
    assert stored.read(judgments.list_labels) == []
    assert stored.lease_pairs(swapped=True) == [lease._replace(attempt=1)]  # on the same sides


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(st.sampled_from([*Answer, "undo"]), max_size=10))
def test_labels_are_the_unretracted_answers(db, actions):
    stored, active, sent_count = StoredRun(db, name=None), [], 0
    stored.add_pairs(len(actions))
    for action in actions:
        if action != "undo":
            stored.record_answer(stored.lease_pairs()[0], action)
            active.append(action)
            sent_count += 1
        elif active:
            stored.undo_answer()
            active.pop()
    targets = {"left": 1, "right": 0, "tie": 0.5}
    labels = [label.preference for label in stored.read(judgments.list_labels)]
    assert stored.read(judgments.count_labels) == (len(active), len(labels), labels.count(0.5))
    assert labels == [targets[answer] for answer in active if answer in targets]
    assert (
        sum(row.rater_id == stored.rater.id for row in stored.list_rows(schema.judgments))
        == sent_count
    )
