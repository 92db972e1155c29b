"""Each rater's quality metrics, against hand-computed values."""

from rlhf.storage.repositories import gold_pairs
from rlhf.storage.services import quality
from tests.support.flask_client import open_page


def add_gold_pairs(stored, purpose, count):
    stored.add_pairs(count)
    for lease in stored.lease_pairs(count):
        stored.record_answer(lease)
        stored.write(gold_pairs.add_gold_pair, lease.pair_id, purpose, 0.5, "")


def get_guest_record(stored):
    return quality.assess_quality(stored.db, stored.run.id).records[1]


def test_practice_counts_toward_time_but_not_answer_shares(stored):
    add_gold_pairs(stored, "practice", 2)
    stored.add_pairs(10)
    page = open_page(stored, stored.invite_raters(count=1)[0][1])
    assert all("lesson" in page.submit_answer("right").json for _ in range(2))
    for answer in ["left"] * 6 + ["right"] * 2 + ["tie", "cant_tell"]:
        page.submit_answer(answer)
    record = get_guest_record(stored)
    assert (record.left_share, record.cant_tell_share) == (0.75, 0.1)
    assert (record.answers, record.labels, record.minutes) == (10, 9, 12 * 2 / 60)


def test_reported_check_pair_is_excluded_from_check_accuracy(stored):
    add_gold_pairs(stored, "check", 3)
    stored.add_pairs(5)
    stored.update_study(check_every=1)
    page = open_page(stored, stored.invite_raters(count=1)[0][1])
    check_ids = {pair.id for pair in stored.read(gold_pairs.list_gold_pairs)}
    for body in {"answer": "tie"}, {"answer": "left"}, {"report": "Black frames"}:
        while page.get_state()["pairs"][0]["id"] not in check_ids:
            page.submit_answer()
        page.submit_answer(**body)
    assert get_guest_record(stored).format_row()["checks"] == "50% of 2"
