"""Formatting `rlhf` command lines."""

import shlex
from collections.abc import Mapping


def format_command(name: str, argument: str, options: Mapping[str, object]) -> str:
    """Return `rlhf NAME ARGUMENT`, with a flag for each option that is not None, for a shell."""
    words = ["rlhf", name, argument]
    for key, value in options.items():
        flag = key.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            words += [f"--{flag}", str(value)]
    return shlex.join(words)
