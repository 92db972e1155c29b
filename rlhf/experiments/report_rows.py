"""A report's rows. Finished runs that differ only in their seed share a row."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from statistics import fmean, median
from typing import Any, NamedTuple

from rlhf.config.resolution import resolve_settings
from rlhf.config.tasks import load_task, restore_task
from rlhf.core.errors import UserError
from rlhf.core.settings import PATH_SETTINGS
from rlhf.experiments.scores import get_true_return, measure_random_returns
from rlhf.storage.database import Database
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.repositories import metrics, runs
from rlhf.storage.repositories.runs import Run
from rlhf.storage.services.run_groups import (
    GroupKey,
    describe_differences,
    get_group_key,
    get_task_key,
)

_UNLISTED_SETTINGS = {
    "seed",
    "threads",
    "labels",
    "steps",
    "rater",
    "reward",
    "input_digest",
}  # in `variant`


class RunResult(NamedTuple):
    run: Run
    true_return: float
    metrics: list[dict[str, float]]


@dataclass
class ReportRow:
    """One configuration, with a result for each seed."""

    task: str
    variant: str  # the rater, non-default settings, and any other difference from other rows
    labels: int
    steps: int
    results: list[RunResult] = field(default_factory=list)
    random_return: float = 0
    baseline_return: float | None = None
    task_details: list[str] = field(default_factory=list)  # if other tasks have the same name

    @property
    def task_title(self) -> str:
        return ", ".join([self.task, *self.task_details])

    @property
    def returns(self) -> list[float]:
        return [result.true_return for result in self.results]

    def normalize_return(self, true_return: float) -> float | None:
        """Return the score: 0 at the random policy's return, and 1 at the true-reward baseline's.

        It is None unless there is a baseline that exceeds the random policy.
        """
        if self.baseline_return is None or self.baseline_return <= self.random_return:
            return None
        return (true_return - self.random_return) / (self.baseline_return - self.random_return)

    def to_summary_record(self) -> dict[str, Any]:
        """Return the row of summary.csv: the median, minimum and maximum across seeds."""
        returns = {"": median(self.returns), "_low": min(self.returns), "_high": max(self.returns)}
        return {
            **self._key_columns,
            "seeds": len(self.results),
            **{f"return{suffix}": value for suffix, value in returns.items()},
            **{f"score{suffix}": self.normalize_return(value) for suffix, value in returns.items()},
            "random_return": self.random_return,
            "baseline_return": self.baseline_return,
        }

    def to_run_records(self) -> list[dict[str, Any]]:
        """Return the rows of runs.csv, one for each seed."""
        return [
            {
                **self._key_columns,
                "seed": run.settings.seed,
                "return": true_return,
                "score": self.normalize_return(true_return),
                "seconds": metric_rows[-1].get("seconds") if metric_rows else None,
                "name": run.name,
            }
            for run, true_return, metric_rows in self.results
        ]

    @property
    def _key_columns(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("task", "variant", "labels", "steps")}


def build_rows(db: Database, patterns: tuple[str, ...] = ()) -> list[ReportRow]:
    """Return sorted rows for the finished runs that match any of `patterns`, or for all.

    A pattern is a run's name or a glob. Raises `UserError` if one matches no run.
    """
    with db.read() as tx:
        all_runs, selected_ids = runs.list_runs(tx), set()
        for pattern in patterns or ["*"]:
            matches = [
                run for run in all_runs if run.name == pattern or fnmatchcase(run.name, pattern)
            ]
            if patterns and not matches:
                runs.get_run_by_name(tx, pattern)  # raises, and suggests the nearest name
            selected_ids |= {run.id for run in matches}
    unfinished = [run for run in all_runs if run.id in selected_ids and run.status != "finished"]
    if unfinished:
        logging.getLogger("rlhf").warning(f"Unfinished runs, omitted: {len(unfinished):,}.")
    runs_by_task = defaultdict(list)
    for run in all_runs:
        if run.status == "finished" and (run.id in selected_ids or _is_baseline(run)):
            runs_by_task[get_task_key(run)].append(run)
    rows = [
        row
        for task_runs in runs_by_task.values()
        if any(run.id in selected_ids for run in task_runs)
        for row in _build_task_rows(db, task_runs)
        if any(result.run.id in selected_ids for result in row.results)
    ]
    _disambiguate_rows(rows)
    return sorted(rows, key=lambda row: (row.task, row.steps, row.labels, row.variant))


def _build_task_rows(db: Database, task_runs: list[Run]) -> list[ReportRow]:
    rows: dict[GroupKey, ReportRow] = {}
    for run in sorted(task_runs, key=lambda run: run.settings.seed):
        try:
            if not run.has_agent:
                raise UserError("It labeled a dataset, and has no agent to score.")
            if (true_return := get_true_return(db, run)) is None:
                raise UserError("Its task has no reward to score by.")
        except DatabaseUnavailableError:
            raise
        except UserError as error:
            logging.getLogger("rlhf").warning(f"{run.name} is omitted. {error}")
            continue
        with db.read() as tx:
            result = RunResult(run, true_return, metrics.list_metrics(tx, run.id))
        new_row = ReportRow(run.task, _format_variant(run), run.schedule.labels, run.schedule.steps)
        results = rows.setdefault(get_group_key(run), new_row).results
        existing = [(other.run.settings.seed, other.true_return) for other in results]
        if (run.settings.seed, true_return) not in existing:  # a duplicate is not a new sample
            results.append(result)
    if not rows:
        return []
    scored_run = next(iter(rows.values())).results[0].run
    env = load_task(scored_run).make_env(sticky=scored_run.settings.sticky)
    random_return = fmean(measure_random_returns(env))
    baselines = [row for row in rows.values() if _is_baseline(row.results[0].run)]
    for row in rows.values():
        # The maximum, so that a weak baseline does not inflate scores.
        medians = (median(other.returns) for other in baselines if other.steps == row.steps)
        row.random_return, row.baseline_return = random_return, max(medians, default=None)
    return list(rows.values())


def _is_baseline(run: Run) -> bool:
    return run.settings.reward == "true" and not (
        run.origin or run.source or run.settings.has_initial_skill
    )


def _format_variant(run: Run) -> str:
    """Return the run's rater, its origin, and the settings that differ from its task's defaults."""
    task, settings = restore_task(run.task, run.task_spec), run.settings
    values = settings.model_dump(exclude=_UNLISTED_SETTINGS)
    overrides: dict[str, Any] = {}
    unlisted = settings.model_dump(include={"steps", "reward"})  # some defaults derive from these
    for keys in (
        ["recipe", *PATH_SETTINGS],
        ["algo", "reward_network"],
        values,
    ):  # each changes later defaults
        defaults = resolve_settings(task, overrides | unlisted).model_dump()
        overrides |= {key: values[key] for key in keys if values[key] != defaults[key]}
    reward_source = "true reward" if settings.reward == "true" else settings.rater
    origin = run.origin or f"inherited={run.schedule.inherited}" * bool(run.schedule.inherited)
    parts = [reward_source, origin, *(f"{key}={value}" for key, value in overrides.items())]
    return ", ".join(filter(None, parts))


def _disambiguate_rows(rows: list[ReportRow]) -> None:
    """Extend `task_details` and `variant` until every task's and row's label is unique."""
    task_keys = defaultdict(list)
    for row in rows:
        task_keys[row.task].append(get_task_key(row.results[0].run))
    details = {task: describe_differences(keys) for task, keys in task_keys.items()}
    rows_by_label: dict[object, dict[GroupKey, ReportRow]] = defaultdict(dict)
    for row in rows:
        run = row.results[0].run
        row.task_details = details[row.task][get_task_key(run)]
        _extend_variant(row, row.task_details)
        rows_by_label[row.task, row.variant, row.labels, row.steps][get_group_key(run)] = row
    for rows_by_key in rows_by_label.values():
        for key, differences in describe_differences(list(rows_by_key)).items():
            _extend_variant(rows_by_key[key], differences)


def _extend_variant(row: ReportRow, parts: list[str]) -> None:
    existing = row.variant.split(", ")
    row.variant = ", ".join([row.variant, *(part for part in parts if part not in existing)])
