"""A run's label and step budgets, and the schedule that spreads labels over steps."""

import math
from dataclasses import dataclass, replace
from typing import Self

from rlhf.core.settings import Settings

_MAX_LABEL_DECAY = 1e100  # the schedule is linear long before this; far above it, ratios underflow


@dataclass(frozen=True)
class LabelSchedule:
    """The schedule runs from `start_labels` at `start_steps` to the totals `labels` and `steps`."""

    labels: int
    steps: int
    start_labels: int
    start_steps: int
    max_answers: int  # so that a run ends even if nearly every answer is "can't tell"
    inherited: int = 0  # labels copied from a source run

    @classmethod
    def from_settings(cls, settings: Settings, inherited: int = 0) -> Self:
        """Return the initial schedule of a run that starts with `inherited` labels."""
        if settings.reward == "true":
            return cls(0, settings.steps, 0, 0, _compute_max_answers(0))
        warmup = max(1, inherited, round(settings.warmup * settings.labels))
        return cls(
            settings.labels,
            settings.steps,
            warmup,
            0,
            _compute_max_answers(settings.labels),
            inherited,
        )

    def get_progress(self, steps: int) -> float:
        """Return the fraction of the schedule that has elapsed at `steps`, from 0 to 1."""
        if steps >= self.steps:
            return 1.0
        return max(0, steps - self.start_steps) / (self.steps - self.start_steps)

    def get_round(self, steps: int, settings: Settings) -> int:
        return int(settings.rounds * self.get_progress(steps))

    def count_labels_due(self, round_index: int, settings: Settings) -> int:
        """Return the cumulative labels due: the integral of the paper's rate, c / (T + c)."""
        progress = min(max(round_index, 0) / settings.rounds, settings.label_until)
        decay = min(settings.label_decay, _MAX_LABEL_DECAY)
        fraction = math.log1p(progress / decay) / math.log1p(settings.label_until / decay)
        return self.start_labels + round(fraction * (self.labels - self.start_labels))

    def compute_exploration(self, steps: int, settings: Settings) -> float:
        """Return a weight that falls from 1 to 0 as the last label falls due."""
        if self.labels <= self.start_labels or not settings.fit_updates:
            return 0.0
        return max(0.0, 1 - self.get_progress(steps) / settings.label_until)

    def limit_labels(self, labels: int) -> Self:
        """Return a copy with a label budget of `labels` and the same steps."""
        return replace(self, labels=labels, start_labels=min(self.start_labels, labels))

    @staticmethod
    def compute_steps_for_labels(labels: int, settings: Settings) -> int:
        """Return the steps for `labels` more labels, at the initial ratio of steps to labels."""
        return math.ceil(labels * settings.steps / settings.labels)

    def extend_budget(
        self, labels: int, steps: int, current_labels: int, current_answers: int, current_steps: int
    ) -> Self:
        """Return a schedule from the run's current counts to the totals `labels` and `steps`."""
        start_labels = min(labels, max(current_labels, self.start_labels))
        max_answers = current_answers + _compute_max_answers(max(0, labels - current_labels))
        return type(self)(labels, steps, start_labels, current_steps, max_answers, self.inherited)


def _compute_max_answers(labels: int) -> int:
    return 3 * labels + 30
