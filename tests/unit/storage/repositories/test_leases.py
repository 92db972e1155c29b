import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rlhf import UserError
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, jobs, judgments, leases, pairs, raters

pytestmark = pytest.mark.usefixtures("each_database")


def create_rater(stored, name="other"):
    with stored.db.write() as tx:
        return raters.get_or_create_rater(tx, stored.run.id, name, "invited")


def test_pair_is_offered_only_with_both_videos(stored):
    stored.add_pairs(1, video=None)
    for offered in 0, 1:
        assert stored.lease_pairs() == []
        with stored.db.write() as tx:
            clips.set_video(tx, jobs.claim_job(tx, stored.run.id).clip_id, b"video")
        assert len(stored.lease_pairs()) == offered


def test_expired_lease_is_reassigned_and_late_answer_counts(stored, monkeypatch):
    stored.add_pairs(1)
    [lease], other = stored.lease_pairs(), create_rater(stored)
    assert stored.lease_pairs(rater=other) == []
    with pytest.raises(UserError, match="not shown to you"):
        stored.record_answer(lease, rater=other)
    later = time.time() + 1000 * leases.LEASE_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert len(stored.lease_pairs(rater=other)) == 1
    stored.record_answer(lease)
    assert stored.read(judgments.count_labels).labels == 1


def test_stale_pairs_are_retired_unless_leased(stored):
    stored.add_pairs(2, step=0)
    stored.add_pairs(1, step=100)
    stored.lease_pairs()
    with stored.db.write() as tx:
        pairs.retire_stale_pairs(tx, stored.run.id, before_step=50)
    assert [pair.state for pair in stored.list_rows(schema.pairs)] == ["open", "retired", "open"]


def test_concurrent_raters_give_each_pair_exactly_three_answers(stored):
    def run_rater(name):
        rater = create_rater(stored, name)
        with Database() as thread_db:
            while stored.read(judgments.count_labels).labels < 60:
                with thread_db.write() as tx:
                    acquired = leases.lease_training_pairs(tx, rater, 1, lambda: True)
                for lease in acquired * 2:
                    stored.record_answer(lease, rater=rater)
                time.sleep(0.02)

    with ThreadPoolExecutor(11) as pool:
        tasks = [pool.submit(run_rater, f"rater {n}") for n in range(10)]
        tasks.append(pool.submit(lambda: [stored.add_pairs(2, opinions=3) for _ in range(10)]))
    for task in tasks:
        task.result()
    answered = [(row.pair_id, row.rater_id) for row in stored.list_rows(schema.judgments)]
    assert sorted(pair for pair, _ in set(answered)) == sorted([*range(1, 21)] * 3)
    assert len(answered) == 60
