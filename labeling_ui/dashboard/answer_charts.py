"""Charts of the raters' answers, and of the reward model's accuracy and calibration on them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean

from rlhf.core.calibration import ResidualBin, estimate_calibration_error
from rlhf.labeling_ui.dashboard.charts import Chart, Line
from rlhf.storage.repositories.predictions import BIN_COUNT, AnswerGroup

Groups = list[AnswerGroup]

_IS_RANDOM = {"random pairs": True, "selected pairs": False}
_ANSWER_COUNTS: dict[str, Callable[[AnswerGroup], int]] = {
    "left": lambda g: g.left_count,
    "right": lambda g: g.answer_count - g.left_count - g.tie_count - g.cant_tell_count,
    "tie": lambda g: g.tie_count,
    "can't tell": lambda g: g.cant_tell_count,
}


def build_answer_chart(groups: Groups) -> Chart:
    """Return the fraction of each answer in each interval of the run."""
    intervals = _group_by(groups, lambda g: g.interval)
    x = _compute_means(intervals, lambda g: g.mean_step)
    lines = [
        Line(name, x, [sum(map(count, bucket)) / _count_answers(bucket) for bucket in intervals])
        for name, count in _ANSWER_COUNTS.items()
    ]
    return Chart("Answers", "Left and right should be about even.", lines, kind="stacked")


def build_accuracy_chart(groups: Groups) -> Chart:
    """Return the accuracy of the predictions made before each answer, excluding ties."""
    lines, summaries = [], []
    for name, subset in _split_by_selection(g for g in groups if g.preference != 0.5).items():
        intervals = _group_by(subset, lambda g: g.interval)
        x = _compute_means(intervals, lambda g: g.mean_step)
        y = _compute_means(intervals, _is_correct)
        lines.append(Line(name, x, y, notes=_format_counts(intervals)))
        [accuracy] = _compute_means([subset], _is_correct)
        summaries.append(f"{accuracy:.0%} of {_count_answers(subset):,} answers to {name}")
    hint = f"Predicted correctly: {' and '.join(summaries)}."
    return Chart("Accuracy before training", hint, lines, kind="fractions")


def build_reliability_chart(groups: Groups, residuals: dict[bool, list[ResidualBin]]) -> Chart:
    """Return the reliability diagram. `residuals` is keyed by whether the pairs are random."""
    lines, summaries = [], []
    for name, subset in _split_by_selection(groups).items():
        bins = _group_by(subset, lambda g: g.bin or 0)
        x = _compute_means(bins, lambda g: g.mean_probability or 0)
        y = _compute_means(bins, lambda g: g.preference or 0)
        lines.append(Line(name, x, y, notes=_format_counts(bins)))
        summaries.append(_describe_calibration(residuals[_IS_RANDOM[name]], name))
    if lines:
        lines.append(Line("ideal", [0, 1], [0, 1], is_reference=True))
    hint = f"Calibration error: {'; '.join(summaries)}."
    x_title = "predicted probability that the first clip wins"
    return Chart("Reliability", hint, lines, x_title, "fractions")


def _describe_calibration(bins: list[ResidualBin], selection: str) -> str:
    """An estimate whose interval includes zero is mostly noise, so only the interval is given."""
    if (error := estimate_calibration_error(bins)) is None:
        return f"too few {selection}"
    estimate = f"{error.estimate:.0%}" if error.low else "none detected"
    interval = f"95% interval {error.low:.0%} to {error.high:.0%}"
    return f"{estimate} on {error.pair_count:,} {selection} ({interval})"


def _split_by_selection(groups: Iterable[AnswerGroup]) -> dict[str, Groups]:
    usable = [g for g in groups if g.bin is not None and g.preference is not None]
    return {
        name: subset
        for name, is_random in _IS_RANDOM.items()
        if (subset := [g for g in usable if g.is_random == is_random])
    }


def _is_correct(group: AnswerGroup) -> bool:
    return ((group.bin or 0) >= BIN_COUNT / 2) == group.preference


def _group_by(groups: Groups, get_key: Callable[[AnswerGroup], int]) -> list[Groups]:
    buckets = defaultdict(list)
    for group in groups:
        buckets[get_key(group)].append(group)
    return [buckets[key] for key in sorted(buckets)]


def _compute_means(buckets: list[Groups], get_value: Callable[[AnswerGroup], float]) -> list[float]:
    return [fmean(map(get_value, bucket), [g.answer_count for g in bucket]) for bucket in buckets]


def _count_answers(groups: Groups) -> int:
    return sum(group.answer_count for group in groups)


def _format_counts(buckets: list[Groups]) -> list[str]:
    return [f"of {_count_answers(bucket):,}" for bucket in buckets]
