"""The confirmation prompt of irreversible commands."""

import sys
from typing import Annotated

import typer

from rlhf.core.errors import UserError

YesOption = Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")]


def require_confirmation(question: str) -> None:
    """Print `question`, and raise `UserError` unless standard input answers yes."""
    print(f"{question} [y/N] ", end="", flush=True)
    if sys.stdin.readline(100).strip().lower() not in ("y", "yes"):
        raise UserError("Nothing was deleted. Answer y, or give --yes.")
