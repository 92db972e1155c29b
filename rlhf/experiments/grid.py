"""Expanding a sweep file into runs, each named with a hash of its options."""

import hashlib
import json
import math
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from rlhf.config.resolution import merge_config
from rlhf.core.errors import UserError, format_suggestion
from rlhf.core.settings import Settings, validate_settings
from rlhf.core.text_files import normalize_settings, read_toml

MAX_RUNS = 10_000

_SOURCE_OPTIONS = ["labels_from", "reward_from", "branch_from"]
_STRING_OPTIONS = ["task", "name", "goal", "config", *_SOURCE_OPTIONS, "device", "tensorboard"]
_UNHASHED_OPTIONS = ["device", "threads", "tensorboard"]  # a sweep can resume on other hardware
_UNHASHED_DEFAULTS = [("reward", "learned"), ("recipe", "default"), ("seed", 0)]  # for every task
_DIGEST_LENGTH = 8
_MAX_PREFIX_LENGTH = 90


class RunSpec(NamedTuple):
    """One run of a sweep."""

    name: str
    options: dict[str, Any]  # keyword arguments of `rlhf.train`


def expand_sweep_file(path: Path) -> list[RunSpec]:
    """Return a run for each element of the Cartesian product of the file's lists.

    Raises `UserError` for an unknown option, a value of the wrong type, a missing task, a rater
    that a sweep cannot use, or more than `MAX_RUNS` runs.
    """
    table, valid_keys = read_toml(path), [*_STRING_OPTIONS, *Settings.model_fields]
    axes = {key: value if isinstance(value, list) else [value] for key, value in table.items()}
    for key, values in axes.items():
        if key not in valid_keys:
            suggestion = format_suggestion(key, valid_keys)
            raise UserError(f"{path}: a sweep has no option {key!r}.{suggestion}")
        valid_types = (str,) if key in _STRING_OPTIONS else (str, int, float)
        if not (values and all(isinstance(value, valid_types) for value in values)):
            expected = "a quoted string" if key in _STRING_OPTIONS else "a string or a number"
            raise UserError(f"{path}: {key} must be {expected}, or a list of one or more.")
    if "task" not in axes:
        raise UserError(f'{path} has no task option. Add one, as in task = "reacher".')
    if (run_count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise UserError(
            f"{path} expands to {run_count:,} runs, and the limit is {MAX_RUNS:,}. Split it."
        )
    varied_keys = [key for key in axes if len(axes[key]) > 1 and key not in ("task", "name")]
    combinations = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    return [_make_run_spec(combination, varied_keys, path) for combination in combinations]


def get_run_key(run_name: str) -> str:
    """Return the name's suffix `_DIGEST`, which does not change when a sweep gains an axis."""
    return run_name[-_DIGEST_LENGTH - 1 :]


def extend_key(spec: RunSpec, inputs: list[BaseModel | None], file_digest: str = "") -> RunSpec:
    """Return `spec` with a key that also depends on `inputs` and `file_digest`."""
    input_values = (model and model.model_dump() for model in inputs)
    digest = _compute_digest([get_run_key(spec.name), *input_values, *filter(None, [file_digest])])
    return spec._replace(name=spec.name[:-_DIGEST_LENGTH] + digest)


def _compute_digest(identity: Any) -> str:
    text = json.dumps(identity, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def _make_run_spec(combination: dict[str, Any], varied_keys: list[str], path: Path) -> RunSpec:
    strings = {key: value for key, value in combination.items() if key in _STRING_OPTIONS}
    settings = normalize_settings({k: v for k, v in combination.items() if k not in strings}, path)
    settings = merge_config(settings, strings.pop("config", None))
    with suppress(UserError):  # an invalid value fails only the runs that have it
        settings = validate_settings(settings).model_dump(include={*settings})
    only_inherits_labels = "labels" not in settings and any(k in strings for k in _SOURCE_OPTIONS)
    rater = settings.get("rater", "none" if only_inherits_labels else "human")
    if settings.get("reward") == "true":  # one baseline serves every rater and label budget
        settings = {key: settings[key] for key in settings if key not in ("rater", "labels")}
    elif rater in ("human", "function"):
        raise UserError(
            f'{path}: a sweep needs a synthetic rater or module:function, as in rater = "oracle".'
        )
    options = strings | settings
    identity = {
        key: value
        for key, value in options.items()
        if key not in _UNHASHED_OPTIONS and (key, value) not in _UNHASHED_DEFAULTS
    }
    parts = [options.pop("name", ""), Path(options["task"]).stem.rpartition(":")[2]]
    parts += [f"{key.replace('_', '-')}={options[key]}" for key in varied_keys if key in options]
    prefix = "_".join(filter(None, parts))[:_MAX_PREFIX_LENGTH]
    return RunSpec(f"{prefix}_{_compute_digest(identity)}", options)
