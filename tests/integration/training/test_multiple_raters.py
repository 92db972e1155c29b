"""The training loop, with several simulated human raters who answer between its rounds."""

from contextlib import nullcontext

import numpy as np
import pytest

import rlhf
from rlhf.core.answer import Answer
from rlhf.core.clip_format import decode_true_rewards
from rlhf.feedback.scheduler import QueryScheduler
from rlhf.runtime.services import WebServices
from rlhf.storage.repositories import clips, jobs, judgments, leases, raters, runs
from rlhf.storage.services import exclusion, pair_assignment, quality
from rlhf.training.loop import TrainingLoop
from tests.support.queries import find_latest_checkpoint, query_run
from tests.support.reward_models import score_clips
from tests.support.settings import TINY

RUN_ID = 1


class SimulatedStudy:
    """`signs` maps a rater's name to the sign of their reward, or to 0 for random answers."""

    def __init__(self, monkeypatch, db):
        self.signs, self.before_answers, self.loop = {}, lambda tx: None, None
        self._db, self._random = db, np.random.default_rng(0)
        run_loop, request_labels = TrainingLoop.run, QueryScheduler.request_labels

        def capture_loop(loop):
            self.loop = loop
            run_loop(loop)

        def request_and_answer(scheduler, step):
            while True:
                shortfall = request_labels(scheduler, step)
                if not self._answer_open_pairs():
                    return shortfall

        monkeypatch.setattr(TrainingLoop, "run", capture_loop)
        monkeypatch.setattr(QueryScheduler, "request_labels", request_and_answer)
        monkeypatch.setattr(QueryScheduler, "is_poll_due", False)
        monkeypatch.setattr(WebServices, "start_services", lambda *_: nullcontext())
        monkeypatch.setattr("rlhf.runtime.supervisor._wait_for_viewers", lambda *_: None)
        monkeypatch.setattr("rlhf.evaluation.episodes._RESULT_SECONDS", 0.1)

    def train_run(self, **options):
        settings = TINY | {"steps": 6000, "rounds": 8, "fit_updates": 30, "clip_seconds": 0.2}
        settings |= {"first_fit": 4, "candidates": 5}
        return rlhf.train("reacher", name="run", port=0, **settings | options)

    def measure_correlation(self):
        """Return the correlation of the fitted reward with the true reward, over recent steps."""
        steps = self.loop.buffer.get_transitions(self.loop.buffer.sample_steps(2000))
        scores = score_clips(self.loop.reward_updater.trainer.ensemble, steps)
        return np.corrcoef(scores.mean(0), steps.true_rewards)[0, 1]

    def _answer_open_pairs(self):
        """Return how many answers were stored."""
        answer_count = 0
        with self._db.write() as tx:
            self.before_answers(tx)
            run = runs.get_run(tx, RUN_ID)
            while job := jobs.claim_job(tx, run.id):
                jobs.complete_job(tx, job), clips.set_video(tx, job.clip_id, b"video")
            for name, sign in self.signs.items():
                rater = raters.get_or_create_rater(tx, run.id, name, "invited")
                raters.record_presence(tx, rater, not rater.excluded)
                if rater.excluded:
                    continue
                label_count = judgments.count_labels(tx, run.id).labels
                for lease in pair_assignment.assign_pairs(tx, run, rater, label_count):
                    answer = self._choose_answer(tx, lease, sign)
                    judgments.record_judgment(tx, rater, lease.pair_id, lease.attempt, answer, 4)
                    answer_count += 1
        return answer_count

    def _choose_answer(self, tx, lease, sign):
        left_return, right_return = (
            decode_true_rewards(clips.read_clip(tx, clip_id)).sum()
            for clip_id in (lease.left_clip_id, lease.right_clip_id)
        )
        margin = sign * (left_return - right_return) or self._random.normal()
        return Answer.LEFT if margin > 0 else Answer.RIGHT


@pytest.fixture
def study(monkeypatch, db):
    return SimulatedStudy(monkeypatch, db)


def test_random_rater_is_flagged_and_budget_and_overlap_are_met(study, db, caplog):
    study.signs = {"a": 1, "b": 1, "c": 1, "guesser": 0}
    # With only 60 answers per rater, random answers would go unflagged in about 10% of runs.
    assert study.train_run(labels=600).labels == 600
    report = quality.assess_quality(db, RUN_ID)
    assert [record.name for record in report.records if record.flagged] == ["guesser"]
    assert "guesser seems to give" in caplog.text
    answers = query_run(judgments.list_judgments)
    counts = np.bincount([answer.pair_number for answer in answers])
    assert np.mean(counts > 1) == pytest.approx(0.1, abs=0.02) and counts.max() == 3
    assert {answer.selection for answer in answers if counts[answer.pair_number] > 1} == {"random"}


def test_excluding_a_rater_refits_the_reward_on_replacement_labels(study):
    correlations_before_exclusion = []

    def exclude_rater(tx):
        if study.loop.source.step > 4500 and not correlations_before_exclusion:
            correlations_before_exclusion.append(study.measure_correlation())
            exclusion.set_excluded(tx, raters.get_rater_by_name(tx, RUN_ID, "inverted"), True)
            study.signs["accurate"] = 1

    study.signs, study.before_answers = {"inverted": -1}, exclude_rater
    assert study.train_run(labels=60).labels == 60
    assert correlations_before_exclusion[0] < -0.5 and study.measure_correlation() > 0.5
    assert {label.rater_id for label in query_run(judgments.list_labels)} == {2}
    assert query_run(find_latest_checkpoint).label_set_version == 1


def test_raters_in_disjoint_sessions_get_overlap_pairs(study, db):
    def replace_rater(tx):
        if judgments.count_labels(tx, RUN_ID).labels >= 40 and study.signs.pop("early", None):
            rater = raters.get_rater_by_name(tx, RUN_ID, "early")
            raters.record_presence(tx, rater, False), leases.release_leases(tx, rater)
            study.signs["late"] = 1

    study.signs, study.before_answers = {"early": 1}, replace_rater
    assert study.train_run(labels=80, fit_updates=1).labels == 80
    report = quality.assess_quality(db, RUN_ID)
    agreement = {record.name: record.agreement for record in report.records}
    assert (agreement["late"], report.alpha_pairs) == (1, 4)
