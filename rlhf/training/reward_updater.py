"""Fitting the reward model to the stored labels, with each rater's estimated error rate."""

import logging
from functools import partial

import numpy as np

from rlhf.core.answer import Label
from rlhf.reward import rater_noise
from rlhf.reward.preference import invert_probability
from rlhf.reward.trainer import RewardTrainer
from rlhf.storage.repositories import clips, judgments, raters, runs
from rlhf.storage.repositories.judgments import Judgment
from rlhf.storage.services.run_lock import RunLock


class RewardUpdater:
    def __init__(self, lock: RunLock, trainer: RewardTrainer, label_set_version: int) -> None:
        self._lock, self.trainer, self.label_set_version = lock, trainer, label_set_version
        self._last_labels: list[Label] = []

    def update_reward(self, step: int) -> dict[str, float]:
        """Fit if the labels have changed, from scratch if any has gone. Return metrics."""
        with self._lock.db.read() as tx:
            run = runs.get_run(tx, self._lock.run_id)
            answers, run_raters = (
                judgments.list_judgments(tx, run.id),
                raters.list_raters(tx, run.id),
            )
        labels, settings = judgments.extract_labels(answers), run.settings
        raters_changed = run.label_set_version != self.label_set_version
        is_stale = raters_changed or not self.trainer.label_set.is_prefix_of(labels)
        self.label_set_version = run.label_set_version
        if is_stale and settings.fit_updates:  # a frozen reward stays, whoever taught it
            self.trainer.reset()
            self._last_labels = []
        if not labels or labels == self._last_labels:
            return {}
        self._last_labels = labels
        elapsed_rounds = int(settings.rounds * min(1, step / run.schedule.steps))
        inherited_rounds = settings.rounds * run.schedule.inherited // run.schedule.labels
        metrics = self.trainer.fit(
            labels,
            partial(clips.fetch_clip, self._lock.db),
            raters.get_error_rates(run, run_raters),
            missed_fits=max(elapsed_rounds // 2, inherited_rounds),
        )
        self._store_error_rates(self._estimate_error_rates(answers), run_raters)
        return metrics

    def _estimate_error_rates(self, answers: list[Judgment]) -> dict[int, tuple[float, bool]]:
        """Return each rater's rate and flag. A lone rater's errors need checks to be identified."""
        answers = [answer for answer in answers if _is_evidence(answer)]
        rater_ids, rater_indices = np.unique([a.rater_id for a in answers], return_inverse=True)
        if len(rater_ids) < 2 and all(answer.expected is None for answer in answers):
            return {}
        pair_ids = [answer.pair_id for answer in answers]
        _, firsts, pair_indices = np.unique(pair_ids, return_index=True, return_inverse=True)
        by_pair, prior_rate = [answers[index] for index in firsts], self.trainer.options.rater_error
        margins = [
            self.trainer.held_out_margins.get(a.pair_number)
            or invert_probability(a.predicted or 0.5, prior_rate)
            for a in by_pair
        ]
        gold = [-1 if a.expected is None else round(2 * a.expected) for a in by_pair]
        choices = (2 * np.array([answer.preference for answer in answers])).astype(int)
        votes = rater_noise.Votes(rater_indices, pair_indices, choices)
        rates, flags = rater_noise.estimate_error_rates(
            votes, np.array(margins), np.array(gold), prior_rate
        )
        return {int(id_): (float(rates[n]), bool(flags[n])) for n, id_ in enumerate(rater_ids)}

    def _store_error_rates(
        self, estimates: dict[int, tuple[float, bool]], run_raters: list[raters.Rater]
    ) -> None:
        changed = [r for r in run_raters if not r.excluded and (r.id in estimates or r.error_rate)]
        if not changed:
            return
        with self._lock.write() as tx:
            for rater in changed:
                rate, flagged = estimates.get(rater.id, (None, False))
                raters.update_rater(tx, rater, error_rate=rate, flagged=flagged)
                if flagged and not rater.flagged:
                    finding = f"seems to give about {rate:.0%} of answers at random."
                    logging.getLogger("rlhf").warning(
                        f"{rater.name} {finding}", extra={"anonymous_message": f"A rater {finding}"}
                    )


def _is_evidence(answer: Judgment) -> bool:
    is_scored_check = answer.purpose == "check" and answer.expected is not None
    counts = answer.purpose == "training" or is_scored_check
    return counts and not answer.excluded and answer.preference is not None
