"""Opening pairs for raters, in step with training."""

import logging
import time
from collections.abc import Iterator
from typing import NamedTuple

from rlhf.core.errors import UserError
from rlhf.core.study import Study
from rlhf.feedback.automatic_rating import AutomaticRater
from rlhf.feedback.queries import QueryBuilder
from rlhf.storage.repositories import judgments, pairs, raters, runs
from rlhf.storage.services import budget, studies
from rlhf.storage.services.run_lock import RunLock

logger = logging.getLogger("rlhf")


class Pacing(NamedTuple):
    lead: int  # rounds by which labels may run ahead of training
    lag: int  # rounds by which they may fall behind it
    reserve: int  # most answers that open pairs may need at once


_HUMAN_PACING = Pacing(lead=2, lag=1, reserve=6)
_AUTOMATIC_PACING = Pacing(lead=0, lag=0, reserve=100)

# For each further person: more reserve, and pairs rendered before their budget is released.
_RESERVE_PER_RATER, _AHEAD_PER_RATER = 4, 2

_POLL_SECONDS = 0.25
_STALE_ROUNDS = 4
_MIN_TIES_FOR_WARNING = 10


class QueryScheduler:
    """`schedule` and `label_set_version` are the run's, as of the last `request_labels`."""

    def __init__(
        self, lock: RunLock, run: runs.Run, builder: QueryBuilder, rater: AutomaticRater | None
    ) -> None:
        self._lock, self._builder, self._rater = lock, builder, rater
        self._settings, self._is_human = run.settings, run.settings.needs_person
        self._pacing = _HUMAN_PACING if self._is_human else _AUTOMATIC_PACING
        self.schedule, self.label_set_version = run.schedule, run.label_set_version
        self._polled_at, self._warned_of_ties, self._raters_exhausted = 0.0, False, False

    @property
    def is_poll_due(self) -> bool:
        """Whether a person may have emptied the reserve since the last request."""
        return self._is_human and time.monotonic() - self._polled_at > _POLL_SECONDS

    def get_round(self, step: int) -> int:
        return self.schedule.get_round(step, self._settings)

    def compute_exploration(self, step: int) -> float:
        return self.schedule.compute_exploration(step, self._settings)

    def request_labels(self, step: int) -> int:
        """Open as many pairs as the schedule allows. Return how many labels training lacks."""
        self._polled_at = time.monotonic()
        while True:
            if self._rater:
                self._rater.answer_open_pairs()
            shortfall, opened_count = self._open_pairs(step)
            if not (opened_count and self._rater):
                return shortfall

    def retire_unseen_pairs(self, step: int) -> None:
        """Make way for pairs about the agent's behavior from `step` on."""
        with self._lock.write() as tx:
            pairs.retire_stale_pairs(tx, self._lock.run_id, step)

    def _open_pairs(self, step: int) -> tuple[int, int]:
        with self._lock.db.read() as tx:
            run = runs.get_run(tx, self._lock.run_id)
            counts, pair_count = (
                judgments.count_labels(tx, run.id),
                pairs.count_training_pairs(tx, run.id),
            )
            pending = pairs.count_remaining_answers(tx, run.id)
            rater_count = 1 if self._rater else max(1, raters.count_present_raters(tx, run.id))
            unanswerable = pairs.list_unanswerable_pair_ids(tx, run.id) if pending else []
            is_study = not self._rater and raters.has_guests(tx, run)
            raters_exhausted = is_study and studies.are_raters_exhausted(tx, run)
        self.schedule, self.label_set_version = run.schedule, run.label_set_version
        self._log_warnings(counts, raters_exhausted)
        self._enforce_answer_limit(counts, is_study)

        schedule, round_index = self.schedule, self.get_round(step)
        released = schedule.count_labels_due(round_index + self._pacing.lead, self._settings)
        required = schedule.count_labels_due(round_index - self._pacing.lag, self._settings)
        if step >= schedule.steps:
            required = schedule.labels
        if unanswerable or (self._is_human and released != run.labels_released):
            with self._lock.write() as tx:
                pairs.close_pairs(tx, unanswerable)
                runs.update_run(tx, run.id, labels_released=released)

        allowed = min(schedule.labels, released + _AHEAD_PER_RATER * (rater_count - 1))
        reserve = self._pacing.reserve + _RESERVE_PER_RATER * (rater_count - 1)
        capacity = min(allowed - counts.labels, reserve) - pending
        reopened = self._reopen_overlap_pairs(run, capacity) if is_study and capacity > 0 else 0
        remaining = schedule.labels - counts.labels - pending - reopened
        answer_counts = _allocate_answers(
            run.study, rater_count, pair_count + 1, capacity - reopened, remaining
        )
        if answer_counts:
            shared = [n for n in answer_counts if is_study and run.study.is_overlap_pair(n)]
            self._store_queries(self._builder.build_queries(answer_counts, shared), step)
        return max(0, required - counts.labels), len(answer_counts)

    def _reopen_overlap_pairs(self, run: runs.Run, max_count: int) -> int:
        """So that raters who are never present together still overlap."""
        with self._lock.db.read() as tx:
            pair_ids = pairs.list_incomplete_overlap_pair_ids(tx, run)[:max_count]
        if pair_ids:
            with self._lock.write() as tx:
                pairs.reopen_pairs(tx, pair_ids)
        return len(pair_ids)

    def _store_queries(self, queries: Iterator[pairs.Query], step: int) -> None:
        run_id, schedule = self._lock.run_id, self.schedule
        round_steps = (schedule.steps - schedule.start_steps) // self._settings.rounds
        # Cutting a clip may render it. That must hold no lock, nor delay the pairs before it.
        for batch in ([query] for query in queries) if self._settings.needs_frames else [queries]:
            with self._lock.write() as tx:
                if runs.get_run(tx, run_id).schedule != schedule:
                    return  # the person changed the budget while these were being chosen
                pairs.retire_stale_pairs(tx, run_id, step - _STALE_ROUNDS * round_steps)
                for query in batch:
                    pairs.add_training_pair(tx, run_id, query, step, with_videos=self._is_human)

    def _log_warnings(self, counts: judgments.LabelCounts, raters_exhausted: bool) -> None:
        if raters_exhausted and not self._raters_exhausted and counts.labels < self.schedule.labels:
            logger.warning(studies.RATERS_EXHAUSTED_MESSAGE)
        self._raters_exhausted = raters_exhausted
        all_ties = (
            counts.ties == counts.labels >= min(_MIN_TIES_FOR_WARNING, self.schedule.labels or 1)
        )
        if all_ties and not self._warned_of_ties:
            logger.warning("Every label so far is a tie, so the labels carry no signal.")
            self._warned_of_ties = True

    def _enforce_answer_limit(self, counts: judgments.LabelCounts, is_study: bool) -> None:
        """Cut the label budget to what there is, once no more labels can come."""
        if counts.labels >= self.schedule.labels:
            return
        if self._settings.rater != "none":  # with none, some inherited labels were excluded
            # In a study each rater has a limit of their own, so that one cannot end it for all.
            if is_study or counts.answers < self.schedule.max_answers:
                return
            if not counts.labels:
                raise UserError(
                    f'All {counts.answers} answers were "can\'t tell", which leaves nothing to '
                    "learn from. Try a run with a higher --clip-seconds, or resume with more "
                    "--labels."
                )
            logger.warning('Most answers are "can\'t tell", so no more pairs will be asked.')
        with self._lock.write() as tx:
            budget.stop_labeling(tx, self._lock.run_id)
            self.schedule = runs.get_run(tx, self._lock.run_id).schedule


def _allocate_answers(
    study: Study, rater_count: int, number: int, capacity: int, remaining: int
) -> dict[int, int]:
    """Return how many raters each new pair goes to: enough for `capacity`, within `remaining`."""
    answer_counts = {}
    while capacity > 0:
        count = min(study.opinions, rater_count, remaining) if study.is_overlap_pair(number) else 1
        answer_counts[number] = count
        number, capacity, remaining = number + 1, capacity - count, remaining - count
    return answer_counts
