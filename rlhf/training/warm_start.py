"""Starting a run from an earlier one: from its labels, its frozen reward, or a checkpoint."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import sqlalchemy as sa

from rlhf.config.defaults import ON_POLICY_SETTINGS
from rlhf.config.tasks import restore_task, validate_compatibility
from rlhf.core.errors import UserError
from rlhf.core.provenance import SourceRun, identify_labels
from rlhf.core.schedule import LabelSchedule
from rlhf.core.settings import PATH_SETTINGS, Settings, validate_settings
from rlhf.envs.base import Task
from rlhf.storage.repositories import checkpoints, judgments, runs
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.storage.transfer.label_copy import copy_labels

WarmStartKind = Literal["labels_from", "reward_from", "branch_from"]

# The settings that fix the shapes of what is inherited.
_ENSEMBLE_SETTINGS = (
    "members",
    "reward_width",
    "sparsity",
    "near_zero",
    "reward_network",
    "prior_reward",
)
_FIXED_SETTINGS: dict[WarmStartKind, list[str]] = {
    "labels_from": ["clip_seconds"],
    "reward_from": ["clip_seconds", *_ENSEMBLE_SETTINGS],
    "branch_from": ["clip_seconds", *_ENSEMBLE_SETTINGS, "width", "critic_norm", *PATH_SETTINGS],
}


@dataclass(frozen=True)
class WarmStart:
    kind: WarmStartKind
    reference: str  # RUN or RUN@STEP
    run: runs.Run
    source: SourceRun
    label_count: int
    rater: str  # who gave the labels, even if `run` only inherited them
    checkpoint: Checkpoint | None

    def adapt_to_task(self, task: Task) -> "WarmStart":
        """Return it with the `clip_seconds` at which clips keep their steps in `task`.

        Raises `UserError` if the earlier run does not fit `task`.
        """
        run = self.run
        if self.kind == "branch_from" and run.has_agent != task.has_simulator:
            raise UserError(
                "A run on a dataset has no agent to branch. Use --reward-from or --labels-from."
            )
        validate_compatibility(run, task)
        old_task, seconds = restore_task(run.task, run.task_spec), run.settings.clip_seconds
        clip_steps = old_task.count_steps(seconds)
        if not math.isclose(task.decision_seconds, old_task.decision_seconds, abs_tol=1e-9):
            seconds = clip_steps * task.decision_seconds  # a dataset's steps play at any rate
        if task.count_steps(seconds) != clip_steps:
            raise UserError(
                f"The clips of {run.name!r} do not fit the length of this task's episodes."
            )
        if self.kind != "branch_from" and not self.label_count:
            raise UserError(f"{run.name!r} has no labels, and so no learned reward.")
        return self.replace_settings(run.settings.model_copy(update={"clip_seconds": seconds}))

    def replace_settings(self, settings: Settings) -> "WarmStart":
        return replace(self, run=replace(self.run, settings=settings))

    def merge_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return `options` over the defaults that follow from the earlier run."""
        old, given = (
            self.run.settings.model_dump(),
            validate_settings(options).model_dump(include={*options}),
        )
        fixed = {name: old[name] for name in _FIXED_SETTINGS[self.kind]}
        if self.kind == "reward_from":
            fixed |= {"fit_updates": 0, "labels": self.label_count, "rater": "none"}
        if self.kind != "branch_from":
            fixed["reward"] = "learned"
        elif "sac" in (old["algo"], given.get("algo")):  # its networks are not the others'
            fixed["algo"] = old["algo"]
        for name, value in fixed.items():
            if given.get(name, value) != value:
                raise UserError(f"With --{self.kind.replace('_', '-')}, {name} has to be {value}.")
        if fixed.get("algo") == "sac" and (unused := given.keys() & ON_POLICY_SETTINGS):
            raise UserError(f"With --branch-from, algo has to be sac, which has no {min(unused)}.")
        if given.get("labels", self.label_count) < self.label_count:
            raise UserError(
                f"--labels is a total, and {self.run.name!r} brings {self.label_count:,}."
            )
        defaults = old | {"rater": self.rater} if self.kind == "branch_from" else {}
        if "labels" in given or given.get("rater", "none") != "none":
            defaults["reward"] = "learned"  # even from a true-reward run
        if not defaults.get("fit_updates", 1) and "labels" in given:
            del defaults["fit_updates"]  # new labels unfreeze the reward
        if self.label_count and "labels" not in given:
            defaults |= {"labels": self.label_count, "rater": "none"}
        return defaults | options | fixed

    def initialize_run(self, tx: sa.Connection, run: runs.Run) -> None:
        """Give a new run the labels and the checkpoint."""
        runs.get_run(tx, self.run.id)  # raises if it has been deleted meanwhile
        origin = f"{self.kind}={self.reference}"
        runs.update_run(tx, run.id, origin=origin, source=self.source.model_dump())
        if run.settings.reward == "learned":
            copy_labels(tx, self.run, run.id)
            schedule = LabelSchedule.from_settings(
                run.settings, judgments.count_labels(tx, run.id).labels
            )
            runs.update_run(tx, run.id, schedule=asdict(schedule))
        if self.checkpoint:
            checkpoint = self.checkpoint._replace(step=0, label_set_version=0)
            checkpoints.add_checkpoint(tx, run.id, checkpoint, run.schedule.steps)


def get_source_option(options: Mapping[str, Any]) -> tuple[WarmStartKind, str] | None:
    """Return the one option that names an earlier run, and its value."""
    given = [(kind, options[kind]) for kind in _FIXED_SETTINGS if options.get(kind) is not None]
    if len(given) > 1:
        raise UserError("Give only one of --labels-from, --reward-from and --branch-from.")
    return given[0] if given else None


def resolve_warm_start(tx: sa.Connection, kind: WarmStartKind, reference: str) -> WarmStart:
    """Return what the option names now."""
    if kind == "labels_from":
        run, checkpoint = runs.get_run_by_name(tx, reference), None
    else:
        run, checkpoint = checkpoints.resolve_checkpoint(tx, reference)
    count, digest = identify_labels(judgments.list_labels(tx, run.id))
    source = SourceRun(
        uid=run.uid, step=checkpoint.step if checkpoint else None, label_digest=digest
    )
    return WarmStart(kind, reference, run, source, count, _find_rater(tx, run), checkpoint)


def validate_inheritance(task: Task, settings: Settings, warm_start: WarmStart | None) -> None:
    """Raise `UserError` for settings that need more than `warm_start` brings."""
    if settings.reward == "true":
        return
    if settings.rater == "none" and settings.labels > (warm_start.label_count if warm_start else 0):
        raise UserError("With --rater none, every label has to come from --labels-from.")
    if warm_start and warm_start.label_count and settings.prior_reward == "env":
        run = warm_start.run  # a dataset may have been recorded under any script
        if run.has_agent and _name_reward(restore_task(run.task, run.task_spec)) != _name_reward(
            task
        ):
            raise UserError(
                f"The clips of {run.name!r} hold the reward of {run.task}, which --prior-reward "
                "env would mistake for this task's script. Give the prior as module:function."
            )
    if not settings.fit_updates and not (warm_start and warm_start.checkpoint):
        raise UserError(
            "fit_updates of 0 would freeze a reward that was never fitted. Use --reward-from."
        )


def _name_reward(task: Task) -> str:
    """Return the preset's name, or the user's script, or "" for the environment's own reward."""
    return task.source.script if task.source else task.name


def _find_rater(tx: sa.Connection, run: runs.Run) -> str:
    """Follow runs with no rater back to their source. A person is the default."""
    visited = {run.uid}
    while run.settings.rater == "none":
        source = run.source and runs.find_run_by_uid(tx, run.source.uid)
        if (
            not source
            or source.uid in visited
            or (":" in source.settings.rater and not source.trusted)
        ):
            return "human"
        visited.add((run := source).uid)
    return run.settings.rater
