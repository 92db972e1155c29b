"""Reporting a path that the operating system rejects."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

from rlhf.core.errors import UserError

_MAX_PATH_CHARACTERS = 200


def format_path(path: object) -> str:
    """Return the path for an error message: quoted and shortened if unprintable or too long."""
    text = str(path)
    return text if text.isprintable() and len(text) <= _MAX_PATH_CHARACTERS else reprlib.repr(text)


@contextmanager
def wrap_path_errors(action: str, path: object) -> Iterator[None]:
    """Re-raise a failed file operation as `UserError("Cannot <action> <path>: <cause>.")`."""
    try:
        yield
    # ValueError: a NUL or an unencodable character. RuntimeError: a symlink loop or unknown ~user.
    except (OSError, ValueError, RuntimeError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).rstrip(".")
        raise UserError(f"Cannot {action} {format_path(path)}: {cause}.") from None
