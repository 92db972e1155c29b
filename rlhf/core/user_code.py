"""Importing a user's code, and reporting its exceptions."""

import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rlhf.core.errors import UserError


@contextmanager
def wrap_user_errors(description: str) -> Iterator[None]:
    """Re-raise an exception as a `UserError` that names `description`, the file and the line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(describe_error(description, error)) from error


def describe_error(description: str, error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = " ".join(str(error).split())
    if isinstance(error, ModuleNotFoundError):
        message += ". Install it, or work in the directory that holds it"
    location = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{description} raised {type(error).__name__}: {message} ({location})."


def find_import_path(value: object) -> str | None:
    """Return the `module:name` by which another process can import `value`, if there is one."""
    path = f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', '')}"
    with suppress(ImportError, AttributeError, ValueError):
        if not path.startswith("__main__:") and pkgutil.resolve_name(path) is value:
            return path
    return None


def import_object(path: str) -> Any:
    """Import `module:name`, also from the working directory."""
    add_working_directory_to_path()
    with wrap_user_errors(f"Loading {path}"):
        return pkgutil.resolve_name(path)


def add_working_directory_to_path() -> None:
    """Append it, so that a user's file cannot shadow a library."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
