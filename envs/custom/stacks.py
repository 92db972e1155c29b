"""The user's part of a call stack, on one line."""

import re
import traceback
from collections.abc import Iterable
from pathlib import Path

import gymnasium

from rlhf.core import errors
from rlhf.core.errors import UserError
from rlhf.core.user_code import describe_error

_MAX_FRAMES = 8
_HIDDEN_PREFIXES = (
    *(f"{Path(path).parents[1]}/" for path in (errors.__file__, __file__)),
    *(str(Path(gymnasium.__file__).with_name(name)) for name in ("core.py", "wrappers")),
    "<frozen ",
)


def make_env_error(method: str, error: Exception) -> UserError:
    """Return the error to raise for an exception in the environment's `method`."""
    if isinstance(error, UserError):
        return error
    frames = traceback.extract_tb(error.__traceback__)
    stack = _format_frames((frame.filename, frame.lineno, frame.name) for frame in frames)
    return UserError(describe_error(f"The environment's {method}", error) + stack)


def format_dumped_stack(dump: str) -> str:
    """Format the output of `faulthandler`, which lists the innermost call first."""
    return _format_frames(reversed(re.findall(r'File "(.*)", line (\d+) in (.*)', dump)))


def _format_frames(frames: Iterable[tuple[str, object, str]]) -> str:
    calls = [
        f"{Path(path).name}, line {line}, in {function}"
        for path, line, function in frames
        if not path.startswith(_HIDDEN_PREFIXES)
    ]
    return f"\nCall stack: {' > '.join(calls[-_MAX_FRAMES:])}" if calls else ""
