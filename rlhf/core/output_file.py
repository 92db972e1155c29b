"""Writing a command's output without destroying another file."""

import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rlhf.core.errors import UserError
from rlhf.core.paths import format_path, wrap_path_errors


@dataclass(frozen=True)
class OutputFormat:
    command: str
    description: str  # as in "The video is an MP4"
    suffix: str
    is_earlier_output: Callable[[Path], bool]  # of a regular file

    def validate_path(self, path: Path, force: bool) -> None:
        """Raise `UserError` unless `path` is writable and is new, an earlier output, or forced."""
        if path.suffix.lower() != self.suffix:
            raise UserError(
                f"{self.description}, so {format_path(path)} must end in {self.suffix}."
            )
        with wrap_path_errors("write", path):
            if not path.parent.is_dir():
                raise UserError(f"There is no directory {path.parent}.")
            if path.is_dir():
                raise UserError(f"{path} is a directory. Name a file.")
            if not (force or self._is_replaceable(path)):
                raise UserError(
                    f"{path} exists and was not written by `{self.command}`. Name another file, "
                    "or give --force to replace it."
                )
            tempfile.TemporaryFile(dir=path.parent).close()

    def write_file(self, path: Path, data: bytes, force: bool) -> None:
        """Replace `path` atomically. A symlink is itself replaced, and its target is unchanged."""
        self.validate_path(path, force)  # a file may have appeared meanwhile
        with (
            wrap_path_errors("write", path),
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".rlhf-") as directory,
        ):
            temporary_path = Path(directory, f"output{self.suffix}")
            with temporary_path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if path.is_file():
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)

    def _is_replaceable(self, path: Path) -> bool:
        if path.is_symlink():
            return False
        # Opening a pipe would block.
        return not path.exists() or (path.is_file() and self.is_earlier_output(path))
