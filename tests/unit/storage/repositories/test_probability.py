"""Judgments that carry the probability that the left clip is better."""

from pathlib import Path

import pytest

from rlhf import UserError
from rlhf.core.answer import Answer
from rlhf.storage.repositories import judgments, runs
from rlhf.storage.transfer.label_copy import copy_labels
from rlhf.storage.transfer.run_export import export_run
from rlhf.storage.transfer.run_import import import_run
from tests.support.queries import query_run
from tests.support.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("each_database")


def record_probability(stored, probability, swapped=False):
    stored.add_pairs(1)
    [lease] = stored.lease_pairs(swapped=swapped)
    with stored.db.write() as tx:
        judgments.record_judgment(
            tx, stored.rater, lease.pair_id, 0, Answer.LEFT, None, probability=probability
        )


def read_targets(name="run"):
    return [label.preference for label in query_run(judgments.list_labels, name)]


def test_probability_is_the_target_and_answer_is_the_preference(stored):
    record_probability(stored, 0.75)
    record_probability(stored, 0.75, swapped=True)
    assert read_targets() == [0.75, 0.25]
    assert [each.preference for each in stored.read(judgments.list_judgments)] == [1, 0]


def test_correction_overrides_probability_until_reverted(stored):
    record_probability(stored, 0.75)
    for answer, expected in (Answer.RIGHT, 0), (Answer.TIE, 0.5), (Answer.LEFT, 0.75):
        stored.write(judgments.correct_judgment, 1, answer)
        assert read_targets() == [expected]


def test_probability_survives_export_import_and_inheritance(stored):
    record_probability(stored, 0.75, swapped=True)
    export_run(stored.db, "run", Path("export"))
    import_run(Path("export"), name="imported")
    source = query_run(runs.get_run, "imported")
    StoredRun(stored.db, "derived").write(lambda tx, run_id: copy_labels(tx, source, run_id))
    assert read_targets("imported") == read_targets("derived") == [0.25]


@pytest.mark.parametrize("probability", [-0.1, 1.1, float("nan")])
def test_probability_outside_unit_interval_is_rejected(stored, probability):
    with pytest.raises(UserError, match="from 0 to 1"):
        record_probability(stored, probability)
