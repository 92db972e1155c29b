"""The files that a run starts from. It stores their names and a digest, and never their bytes."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlhf.core.errors import UserError
from rlhf.core.task_spec import TaskSource
from rlhf.envs.dataset.episodes import compute_dataset_digest

POLICY_OPTIONS = "initial_policy", "vec_normalize"
_DIGEST_LENGTH = 16


def name_policy_options(options: Mapping[str, Any]) -> dict[str, str]:
    """Return those of `POLICY_OPTIONS` that were given, as their settings store them."""
    return {
        key: os.fspath(value)
        if isinstance(value, str | os.PathLike)
        else f"object {type(value).__name__}"
        for key in POLICY_OPTIONS
        if (value := options.get(key)) is not None
    }


def compute_input_digest(task_source: TaskSource | None, options: Mapping[str, Any]) -> str:
    """Return a digest of the policy files and datasets that are named, or "" if none is there."""
    options = {**(task_source.settings if task_source else {}), **options}
    digests = []
    for name in name_policy_options(options).values():
        with suppress(OSError, ValueError), Path(name).open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    for reference in options.get("demonstrations"), task_source and task_source.dataset:
        if reference and reference != "none":
            with suppress(UserError, OSError):  # whatever opens it reports the cause
                digests.append(compute_dataset_digest(reference))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:_DIGEST_LENGTH] if digests else ""
