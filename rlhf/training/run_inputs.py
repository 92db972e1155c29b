"""What determines a run beside its settings, and whether a stored run still matches that."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.provenance import SourceRun
from rlhf.core.task_spec import TaskSource
from rlhf.storage.repositories.runs import Run
from rlhf.training.input_files import compute_input_digest
from rlhf.training.warm_start import get_source_option, resolve_warm_start


@dataclass(frozen=True)
class RunInputs:
    task_source: TaskSource | None  # None for a preset, or where the task's name says everything
    goal: str | None  # None unless one was given
    origin: str
    source_run: SourceRun | None  # None also if the named run is gone
    input_digest: str  # of policy files and datasets; empty also if they are gone

    def find_difference(self, run: Run) -> str | None:
        """Return what differs from the inputs that `run` was started with, if anything."""
        if self.task_source and run.task_spec and (stored := run.task_spec.source):
            for key, value in self.task_source:
                if getattr(stored, key) != value and not (
                    key == "env" and stored.dataset and not value
                ):
                    return f"the task's {key} {getattr(stored, key)!r}, not {value!r}"
        if self.goal is not None and self.goal.strip() != run.goal:
            return f"the goal {run.goal!r}, not {self.goal.strip()!r}"
        if self.origin != run.origin:
            return f"{run.origin or 'no earlier run'}, not {self.origin or 'no earlier run'}"
        if self.input_digest not in ("", run.settings.input_digest):
            return "a policy file or a dataset that has changed since"
        if self.source_run and run.source and self.source_run != run.source:
            return f"{run.origin}, whose labels or checkpoint have changed since"
        return None


def read_inputs(
    tx: sa.Connection, task_source: TaskSource | None, options: Mapping[str, Any]
) -> RunInputs:
    """`options` are those of `rlhf.train`."""
    origin, source_run = "", None
    if option := get_source_option(options):
        origin = "=".join(option)
        with suppress(UserError):  # deleting a run takes nothing from those that started from it
            source_run = resolve_warm_start(tx, *option).source
    digest = compute_input_digest(task_source, options)
    return RunInputs(task_source, options.get("goal"), origin, source_run, digest)
