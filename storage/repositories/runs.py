"""Runs: their settings, budgets and status."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from rlhf.core.address import Address
from rlhf.core.errors import UserError, format_suggestion
from rlhf.core.phase import Phase
from rlhf.core.presentation import Presentation
from rlhf.core.process import HEARTBEAT_TIMEOUT_SECONDS, Process
from rlhf.core.provenance import SourceRun
from rlhf.core.schedule import LabelSchedule
from rlhf.core.settings import Settings
from rlhf.core.study import Study
from rlhf.core.task_spec import TaskSpec
from rlhf.storage.errors import RunDeletedError
from rlhf.storage.schema import runs


class ExclusionSnapshot(BaseModel):
    """An idle run's state before an exclusion or inclusion, restored if that is reversed.

    Training, or a change of budget, discards it.
    """

    model_config = ConfigDict(validate_by_name=True)  # the aliases are keys of run.json

    excluded_person_ids: list[str] = Field(alias="excluded_persons")
    schedule: LabelSchedule = Field(alias="plan")
    status: str
    activity: str
    label_set_version: int = Field(alias="roster")


class FinishSnapshot(BaseModel):
    """The schedule that the page's Finish cut short, and the step at which it did.

    Any later change of budget discards it.
    """

    schedule: LabelSchedule
    steps: int = Field(ge=0)


@dataclass(frozen=True)
class Run:
    id: int
    uid: str
    name: str
    task: str
    task_spec: TaskSpec | None
    trusted: bool
    origin: str
    source: SourceRun | None
    goal: str
    presentation: Presentation
    settings: Settings
    schedule: LabelSchedule
    status: str  # running, finished, stopped, failed, or interrupted if its trainer died
    activity: str
    steps: int
    dismissed: bool
    trainer: Process | None  # the live process that owns it
    labels_released: int  # the schedule's limit so far
    label_set_version: int
    exclusion_snapshot: ExclusionSnapshot | None
    finish_snapshot: FinishSnapshot | None
    erased_rater_number: int
    study: Study
    enrollment_open: bool
    address: Address | None
    control_request: str
    warning_message: str

    @property
    def state(self) -> str:
        """`status`, or "paused"."""
        is_paused = self.status == "running" and self.activity == Phase.PAUSED.activity
        return "paused" if is_paused else self.status

    @property
    def has_agent(self) -> bool:
        """False for a run that labels a dataset."""
        return not (self.task_spec and self.task_spec.source and self.task_spec.source.dataset)

    @property
    def follows_true_reward(self) -> bool:
        """Whether the task's own reward measures what this run is being taught."""
        has_other_goal = self.presentation.has_own_goal or self.settings.has_user_rater
        return self.settings.needs_true_reward or not has_other_goal


def validate_run_name(name: str) -> None:
    if not (0 < len(name) <= 100 and name.isprintable()) or name != name.strip().lstrip("-"):
        raise UserError(
            f"{name[:100]!r} cannot name a run. Use 1 to 100 printable characters, with no "
            "leading dash and no space at either end."
        )


def create_run(
    tx: sa.Connection,
    name: str | None,
    task: str,
    goal: str,
    settings: Settings,
    versions: Mapping[str, str],
    task_spec: TaskSpec | None = None,
) -> Run:
    """Insert a stopped run. A `name` of None generates TASK-N; a used one raises `UserError`."""
    used_names = set(tx.scalars(sa.select(runs.c.name)))
    if name is None:
        stem = task.rpartition(":")[2].strip("<>")[-80:]
        name = next(f"{stem}-{n}" for n in count(1) if f"{stem}-{n}" not in used_names)
    if name in used_names:
        raise UserError(
            f"There is already a run named {name!r}. Continue it with `rlhf resume`, or choose "
            "another --name."
        )
    values = {
        "uid": uuid.uuid4().hex,
        "name": name,
        "task": task,
        "task_spec": task_spec and task_spec.model_dump(),
        "goal": goal,
        "settings": settings.model_dump(),
        "versions": versions,
        "schedule": asdict(LabelSchedule.from_settings(settings)),
        "status": "stopped",
    }
    return _row_to_run(tx.execute(runs.insert().returning(runs), values).one())


def get_run(tx: sa.Connection, run_id: int) -> Run:
    """Return the run, or raise `RunDeletedError`."""
    row = tx.execute(runs.select().where(runs.c.id == run_id)).first()
    if row is None:
        raise RunDeletedError
    return _row_to_run(row)


def find_run_by_name(tx: sa.Connection, name: str) -> Run | None:
    row = tx.execute(runs.select().where(runs.c.name == name)).first()
    return _row_to_run(row) if row else None


def get_run_by_name(tx: sa.Connection, name: str) -> Run:
    """Return the run, or raise a `UserError` that suggests a similar name."""
    if run := find_run_by_name(tx, name):
        return run
    hint = format_suggestion(name, tx.scalars(sa.select(runs.c.name)))
    raise UserError(f"There is no run named {name!r}.{hint} `rlhf runs` lists them.")


def find_run_by_uid(tx: sa.Connection, uid: str) -> Run | None:
    row = tx.execute(runs.select().where(runs.c.uid == uid)).first()
    return _row_to_run(row) if row else None


def list_runs(tx: sa.Connection) -> list[Run]:
    return [_row_to_run(row) for row in tx.execute(runs.select().order_by(runs.c.id))]


def update_run(tx: sa.Connection, run_id: int, **values: Any) -> None:
    """Set the columns that `values` names."""
    tx.execute(runs.update().where(runs.c.id == run_id).values(values))


def _row_to_run(row: sa.Row[Any]) -> Run:
    trainer = Process(**row.owner_process) if row.owner_process else None
    if trainer and not trainer.is_alive(
        timed_out=time.time() - row.heartbeat_at > HEARTBEAT_TIMEOUT_SECONDS
    ):
        trainer = None
    schedule = LabelSchedule(**row.schedule)
    return Run(
        id=row.id,
        uid=row.uid,
        name=row.name,
        task=row.task,
        task_spec=TaskSpec(**row.task_spec) if row.task_spec else None,
        trusted=row.trusted,
        origin=row.origin,
        source=row.source and SourceRun(**row.source),
        goal=row.goal,
        presentation=Presentation(**row.presentation or {}),
        settings=Settings(**row.settings),
        schedule=schedule,
        status="interrupted" if row.status == "running" and not trainer else row.status,
        activity=row.activity,
        steps=row.steps,
        dismissed=row.dismissed,
        trainer=trainer,
        labels_released=min(
            schedule.labels, schedule.labels if row.labels_released is None else row.labels_released
        ),
        label_set_version=row.label_set_version,
        exclusion_snapshot=row.exclusion_snapshot and ExclusionSnapshot(**row.exclusion_snapshot),
        finish_snapshot=row.finish_snapshot and FinishSnapshot(**row.finish_snapshot),
        erased_rater_number=row.erased_rater_number,
        study=Study(**row.study),
        enrollment_open=row.enrollment_open,
        address=Address(**row.address) if row.address else None,
        control_request=row.control_request if trainer else "",
        warning_message=row.warning_message,
    )
