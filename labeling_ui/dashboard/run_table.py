"""The table of runs: its search, filters and order, and columns for the settings that differ."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from rlhf.core.settings import Settings
from rlhf.storage.repositories import judgments, metrics
from rlhf.storage.repositories.runs import Run

FIXED_COLUMNS = ["name", "status", "task", "steps", "labels", "true return"]


class TableQuery(BaseModel):
    search: str = ""  # words that must all occur in the name, task or goal, or be `setting=value`
    status: str = ""
    task: str = ""
    sort: str = ""  # a column, with a leading "-" for descending order. By default, newest first.


@dataclass(frozen=True)
class Row:
    run: Run
    cells: dict[str, Any]  # by column; None where a run has no value
    latest_metrics: dict[str, float]


@dataclass(frozen=True)
class RunTable:
    rows: list[Row]
    setting_columns: list[str]
    metric_names: list[str]  # of all runs, whether or not they match


def build_table(tx: sa.Connection, all_runs: list[Run], query: TableQuery) -> RunTable:
    latest, label_counts = metrics.get_latest_metrics_by_run(tx), judgments.count_labels_by_run(tx)
    rows = [
        _build_row(run, latest.get(run.id, {}), label_counts.get(run.id, 0))
        for run in reversed(all_runs)
    ]
    rows = [row for row in rows if _matches(row, query)]
    if rows and (column := query.sort.removeprefix("-")) in rows[0].cells:
        known = [row for row in rows if row.cells[column] is not None]
        known.sort(key=lambda row: row.cells[column], reverse=query.sort.startswith("-"))
        rows = known + [row for row in rows if row.cells[column] is None]
    differing = [
        name
        for name in Settings.model_fields
        if name not in FIXED_COLUMNS and len({row.cells[name] for row in rows}) > 1
    ]
    return RunTable(rows, differing, sorted({name for each in latest.values() for name in each}))


def _build_row(run: Run, latest_metrics: dict[str, float], label_count: int) -> Row:
    cells = vars(run.settings) | {
        "name": run.name,
        "status": run.state,
        "task": run.task,
        "rater": run.settings.rater if run.settings.has_rater else "none",
        "steps": run.steps,
        "labels": label_count,
        "true return": latest_metrics.get("true_return") if run.follows_true_reward else None,
    }
    return Row(run, cells, latest_metrics)


def _matches(row: Row, query: TableQuery) -> bool:
    run = row.run
    if query.status not in ("", run.state) or query.task not in ("", run.task):
        return False
    text = f"{run.name} {run.task} {run.goal}".casefold()
    return all(word in text or _has_setting(run, word) for word in query.search.casefold().split())


def _has_setting(run: Run, word: str) -> bool:
    name, _, text = word.partition("=")
    value = vars(run.settings).get(name.replace("-", "_"))
    try:
        return str(value).casefold() == text or float(text) == value  # so 1e-3 finds 0.001
    except ValueError:
        return False
