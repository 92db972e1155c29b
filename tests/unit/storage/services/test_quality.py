import pytest

from rlhf.storage.services import quality

pytestmark = pytest.mark.usefixtures("each_database")


def test_rater_statistics_and_alpha_over_random_pairs(stored):
    stored.add_pairs(3, opinions=3)
    stored.add_pairs(1, opinions=3, selection="variance")
    a, b, c = (rater for rater, _ in stored.invite_raters("a", "b", "c"))
    stored.record_answers(a, "left right tie left")
    stored.record_answers(b, "right left tie left", swapped=True)  # the same, but for the last
    stored.record_answers(c, "left left cant_tell left")
    stored.set_excluded("c", True)
    report = quality.assess_quality(stored.db, stored.run.id)
    assert (report.alpha, report.alpha_pairs) == (1, 3)
    _, first, _, third = report.records
    assert (first.answers, first.minutes, first.median_seconds) == (4, 0.1, 1.5)
    assert (first.left_share, first.agreement) == (2 / 3, 0.75)
    assert (third.status, third.labels, third.left_share, third.agreement) == (
        "excluded",
        3,
        1,
        0.5,
    )
