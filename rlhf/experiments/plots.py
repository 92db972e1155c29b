"""A report's figures, with a panel for each task."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rlhf.core.curves import align_curves, extract_curve
from rlhf.experiments.report_rows import ReportRow

_CURVE_POINT_COUNT = 100
_LINE_STYLES = "-", "--", ":", "-."  # one for each cycle of the ten colors


def plot_returns(rows: list[ReportRow]) -> Figure:
    """Plot each seed's final true return, each row's median, and the random policy's return."""
    figure, row_labels = Figure(layout="constrained"), _make_row_labels(rows)
    unique_labels = [*dict.fromkeys(row_labels.values())]
    max_row_count = max(map(len, _group_by_task(rows).values()))
    row_height = max(0.3, 0.15 * _count_text_lines(map(_format_label, unique_labels)))
    for axes, task_rows in _add_panels(figure, rows, 1.1 + row_height * max_row_count, width=5):
        for index, row in enumerate(task_rows):
            color = f"C{unique_labels.index(row_labels[id(row)]) % 10}"
            axes.plot(row.returns, [index] * len(row.returns), "o", color=color, alpha=0.6)
            axes.plot(median(row.returns), index, "k|", markersize=14)
        axes.axvline(task_rows[0].random_return, color="grey", linestyle=":")
        axes.set_yticks(
            range(len(task_rows)), [_format_label(row_labels[id(row)]) for row in task_rows], size=8
        )
        axes.locator_params(axis="x", nbins=4)
        axes.set_ylim(len(task_rows) - 0.5, -0.5)
    figure.supxlabel("True return: each seed, their median, and (dotted) random play", size=10)
    return figure


def plot_learning_curves(rows: list[ReportRow]) -> Figure:
    """Plot each row's median and range of true return, over the steps that all seeds cover."""
    figure, row_labels = Figure(layout="constrained"), _make_row_labels(rows)
    unique_labels, lines = [*dict.fromkeys(row_labels.values())], {}
    for axes, task_rows in _add_panels(figure, rows, 2.8, width=3.6):
        for row in task_rows:
            curves = [
                extract_curve(result.metrics, "step", "true_return") for result in row.results
            ]
            if curves := [curve for curve in curves if len(curve)]:
                steps, values = align_curves(curves, _CURVE_POINT_COUNT)
                style_index, color_index = divmod(
                    unique_labels.index(label := row_labels[id(row)]), 10
                )
                low, medians, high = np.quantile(values, [0, 0.5, 1], axis=0)
                style = _LINE_STYLES[style_index % 4] + "o" * (len(steps) == 1)
                [lines[_format_label(label)]] = axes.plot(
                    steps, medians, style, color=f"C{color_index}"
                )
                axes.fill_between(
                    steps, low, high, color=f"C{color_index}", alpha=0.15, linewidth=0
                )
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_xlabel("Steps")
    column_count = max(1, int(figure.get_figwidth() // 3.6))
    entry_height = 0.08 + 0.14 * _count_text_lines(lines)
    panel_height = figure.get_figheight()
    figure.set_figheight(panel_height + entry_height * math.ceil(len(lines) / column_count))
    figure.legend(
        lines.values(),
        lines,
        loc="outside lower center",
        ncols=column_count,
        frameon=False,
        fontsize=8,
    )
    panel_center = 1 - panel_height / figure.get_figheight() / 2
    figure.supylabel("True return in training: median and range", y=panel_center, size=10)
    return figure


def _make_row_labels(rows: list[ReportRow]) -> dict[int, str]:
    """Return each row's label, by `id(row)`."""
    step_budgets = {
        task: {row.steps for row in task_rows} for task, task_rows in _group_by_task(rows).items()
    }
    return {
        id(row): f"{row.labels:,} labels, " * bool(row.labels)
        + row.variant
        + f", {row.steps:,} steps" * (len(step_budgets[row.task_title]) > 1)
        for row in rows
    }


def _format_label(text: str, width: int = 40) -> str:
    """Wrap `text`, and escape it so that a goal or a name is not parsed as mathtext."""
    return textwrap.fill(text, width).replace("$", r"\$")


def _count_text_lines(labels: Iterable[str]) -> int:
    """Return the maximum line count of `labels`."""
    return max((label.count("\n") + 1 for label in labels), default=1)


def _group_by_task(rows: list[ReportRow]) -> dict[str, list[ReportRow]]:
    rows_by_task = defaultdict(list)
    for row in rows:
        rows_by_task[row.task_title].append(row)
    return rows_by_task


def _add_panels(
    figure: Figure, rows: list[ReportRow], height: float, width: float
) -> Iterator[tuple[Axes, list[ReportRow]]]:
    """Size `figure` for panels of `height` by `width` inches; yield each task's axes and rows."""
    rows_by_task = _group_by_task(rows)
    column_count = min(len(rows_by_task), int(15 // width))
    row_count = math.ceil(len(rows_by_task) / column_count)
    figure.set_size_inches(max(6, width * column_count), max(3.5, height * row_count))
    for index, (task, task_rows) in enumerate(rows_by_task.items(), 1):
        axes = figure.add_subplot(row_count, column_count, index)
        axes.set_title(_format_label(task, width=34), size=10)
        axes.spines[["top", "right"]].set_visible(False)
        yield axes, task_rows
