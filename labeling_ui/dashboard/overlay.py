"""Several runs on one chart. Those that differ only in their seed can share a line and a band."""

import colorsys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rlhf.core.curves import align_curves, extract_curve
from rlhf.labeling_ui.dashboard import charts
from rlhf.labeling_ui.dashboard.charts import Chart, History, Line
from rlhf.storage.repositories.runs import Run
from rlhf.storage.services.run_groups import GroupKey, describe_differences, get_group_key

AXIS_TITLES = {"step": "steps", "labels": "labels", "seconds": "seconds"}  # by metric
DEFAULT_METRICS = ["true_return", "predicted_return", "validation_loss", "steps_per_second"]
MAX_RUNS, MAX_METRICS = 100, 60

_MAX_POINTS = 200
_TRUE_METRICS = "true_return", "true_reward"


@dataclass(frozen=True)
class Series:
    """The runs that share a line. `first` gives it its identity and color."""

    first: Run
    runs: list[Run]
    description: str

    @property
    def color(self) -> str:
        return get_run_color(self.first)


def get_run_color(run: Run) -> str:
    """Depends only on the run's id. Irrational strides keep any nearby ids far apart."""
    hue, lightness = (run.id * 0.618034) % 1, 0.36 + 0.24 * ((run.id * 0.754878) % 1)
    return "#" + bytes(round(255 * c) for c in colorsys.hls_to_rgb(hue, lightness, 0.68)).hex()


def group_runs(all_runs: Sequence[Run], uids: Iterable[str], groups_seeds: bool) -> list[Series]:
    """Return the series of the runs `uids`, in order of creation.

    A group's `first` is its first run in `all_runs`, so that a selection does not change colors.
    """
    selected_uids = set(uids)
    selected = [run for run in all_runs if run.uid in selected_uids]
    if not groups_seeds:
        return [Series(run, [run], run.name) for run in selected]
    tasks = {run.task for run in selected}
    groups: dict[GroupKey, list[Run]] = defaultdict(list)
    for run in all_runs:
        if run.task in tasks:
            groups[get_group_key(run)].append(run)
    members = {key: [r for r in group if r.uid in selected_uids] for key, group in groups.items()}
    differences = describe_differences([key for key in groups if members[key]])
    return [
        Series(groups[key][0], members[key], _describe_group(members[key][0], fields))
        for key, fields in differences.items()
    ]


def build_charts(
    series: list[Series], histories: dict[int, History], axis: str, metrics: Iterable[str]
) -> list[Chart]:
    """Return a chart of each of `metrics` against the metric `axis`. `histories` is by run id."""
    result = []
    for metric in metrics:
        spec = charts.get_spec(metric)
        lines = [line for each in series for line in _build_lines(each, histories, axis, metric)]
        if axis == "labels":
            _extend_baselines(lines)
        result.append(Chart(spec.title, spec.hint, lines, AXIS_TITLES[axis]))
    return result


def _describe_group(run: Run, fields: list[str]) -> str:
    fields = [field.replace('"', "") for field in fields if not field.startswith("task=")]
    if run.settings.reward == "true":
        ignored = "labels=", "rater=", "reward="
        fields = ["reward=true", *(field for field in fields if not field.startswith(ignored))]
    return " ".join([run.task, *fields])


def _build_lines(
    series: Series, histories: dict[int, History], axis: str, metric: str
) -> list[Line]:
    """Return the seeds' mean and range where all of them have data, or else a line for each."""
    curves = [(run, extract_curve(histories[run.id], axis, metric)) for run in series.runs]
    if not (curves := [(run, curve) for run, curve in curves if len(curve)]):
        return []
    run, is_group = curves[0][0], len(curves) > 1
    x, y = align_curves([c for _, c in curves], _MAX_POINTS if is_group else len(curves[0][1]))
    if not len(x):
        seeds = (Series(run, [run], run.name) for run, _ in curves)
        return [line for seed in seeds for line in _build_lines(seed, histories, axis, metric)]
    name = f"{series.description} ({len(curves)} seeds)" if is_group else run.name
    if metric in _TRUE_METRICS and not run.follows_true_reward:
        name += " (taught another goal)"
    band = (y.min(0).tolist(), y.max(0).tolist()) if is_group else None
    line = Line(name, x.tolist(), y.mean(0).tolist(), band)
    line.key, line.color = series.first.uid, series.color
    line.is_reference = axis == "labels" and not run.settings.has_rater
    return [line]


def _extend_baselines(lines: list[Line]) -> None:
    """A run that takes no labels has one point, so draw its final value across the whole axis."""
    xs = [x for line in lines for x in line.x]
    for line in lines:
        if line.is_reference and min(xs) < max(xs):
            line.x, line.y = [min(xs), max(xs)], line.y[-1:] * 2
            line.band = line.band and (line.band[0][-1:] * 2, line.band[1][-1:] * 2)
