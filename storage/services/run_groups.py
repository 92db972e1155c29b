"""Which runs are seeds of one experiment, for the dashboard's overlay and for reports."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from rlhf.storage.repositories.runs import Run

GroupKey = tuple[tuple[str, str], ...]  # each field's name, and its value as JSON

_MAX_VALUE_LENGTH = 40
_DIGEST_LENGTH = 6
_encode_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


def get_task_key(run: Run) -> GroupKey:
    """Return a key that is equal for runs with comparable true returns, which share a baseline."""
    fields: dict[str, Any] = {"task": run.task, "sticky": run.settings.sticky}
    if run.task_spec and run.task_spec.source:
        # A task file's goal and settings are only defaults for the run's own.
        fields |= run.task_spec.source.model_dump(exclude={"goal", "settings"})
        # How a run reads its task, and where the file was, do not change its true return.
        fields |= run.task_spec.model_dump(exclude={"source", "encoding", "directory"})
    return _encode_fields(fields)


def get_group_key(run: Run) -> GroupKey:
    """Return a key that is equal for runs that differ only in seed, or in irrelevant settings."""
    ignored = {"seed", "threads"}
    if run.settings.reward == "true":
        ignored |= {"rater", "labels"}
    settings = run.settings.model_dump(exclude=ignored)
    fields = {
        "goal": run.goal,
        "labels": run.schedule.labels,
        "steps": run.schedule.steps,
        "initial_labels": settings.pop("labels", None),
        "initial_steps": settings.pop("steps"),
        **settings,
        **_get_source_fields(run),
        "inherited": run.schedule.inherited,
    }
    return get_task_key(run) + _encode_fields(fields)


def describe_differences(keys: Sequence[GroupKey]) -> dict[GroupKey, list[str]]:
    """Return, for each key, `name=value` of enough fields to distinguish it from the others."""
    fields = {key: dict(key) for key in keys}
    descriptions: dict[GroupKey, tuple[str, ...]] = dict.fromkeys(keys, ())
    for name in dict.fromkeys(name for key in keys for name, _ in key):
        extended = {
            key: (*description, f"{name}={_abbreviate_value(fields[key].get(name, 'null'))}")
            for key, description in descriptions.items()
        }
        if len({*extended.values()}) > len({*descriptions.values()}):
            descriptions = extended
    return {key: list(description) for key, description in descriptions.items()}


def _get_source_fields(run: Run) -> dict[str, Any]:
    """The text of `origin` only names the source, and a name can be reused or spelled two ways."""
    if run.source is None:
        return {"source": run.origin or None}
    return {
        "source": run.source.uid,
        "source_use": run.origin.partition("=")[0],
        "source_step": run.source.step,
        "source_labels": run.source.label_digest,
    }


def _encode_fields(fields: Mapping[str, Any]) -> GroupKey:
    return tuple((name, _encode_json(value)) for name, value in fields.items())


def _abbreviate_value(value: str) -> str:
    if len(value) <= _MAX_VALUE_LENGTH:
        return value
    digest = hashlib.sha256(value.encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"{value[: _MAX_VALUE_LENGTH - _DIGEST_LENGTH - 4]}...#{digest}"
