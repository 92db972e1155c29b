"""Writing a report's files without replacing unrelated files."""

import codecs
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from rlhf.core.errors import UserError
from rlhf.core.paths import wrap_path_errors

PLOT_METADATA = {"Software": "rlhf report"}

# What identifies a report's own files: a table's header row, and a plot's PNG text chunk.
_TABLE_HEADERS = {
    "summary.csv": b"task,variant,labels,steps,seeds,return,return_low,return_high,score,"
    b"score_low,score_high,random_return,baseline_return\r\n",
    "runs.csv": b"task,variant,labels,steps,seed,return,score,seconds,name\r\n",
}
_PLOT_NAMES = "returns.png", "curves.png"
_PLOT_TAG = b"tEXtSoftware\0" + PLOT_METADATA["Software"].encode()
_MATPLOTLIB_TAG = b"tEXtSoftware\0Matplotlib"
_PREFIX_BYTES = 512


def check_output_directory(directory: Path, force: bool) -> None:
    """Raise UserError if a report would replace a directory or, without `force`, another file."""
    with wrap_path_errors("write to", directory):
        if os.path.lexists(directory) and not directory.is_dir():
            raise UserError(f"{directory} is not a directory. Pick another --out.")
        report_names = _find_report_files(directory)
        for name in *_TABLE_HEADERS, *_PLOT_NAMES:
            path = directory / name
            if path.is_dir() and not path.is_symlink():
                raise UserError(f"{path} is a directory. Pick another --out.")
            if os.path.lexists(path) and not (force or name in report_names):
                raise UserError(
                    f"{path} exists, and is not a file that `rlhf report` wrote. Pick another "
                    "--out, or replace it with --force."
                )


def write_files(directory: Path, contents: Mapping[str, bytes], force: bool) -> None:
    """Write each file by an atomic rename, which replaces a symlink and not its target."""
    check_output_directory(directory, force)
    with wrap_path_errors("write to", directory):
        directory.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=directory) as staging_directory:
            for name, content in contents.items():
                Path(staging_directory, name).write_bytes(content)
                if (directory / name).is_file():
                    shutil.copymode(directory / name, Path(staging_directory, name))
            for name in contents:
                Path(staging_directory, name).replace(directory / name)


def _find_report_files(directory: Path) -> set[str]:
    tables = {
        name
        for name, header in _TABLE_HEADERS.items()
        if _read_prefix(directory / name).startswith(codecs.BOM_UTF8 + header)
    }
    prefixes = {name: _read_prefix(directory / name) for name in _PLOT_NAMES}
    plots = {name for name, prefix in prefixes.items() if _PLOT_TAG in prefix}
    if tables == _TABLE_HEADERS.keys() and not plots:  # release 0.7.0 did not tag its plots
        plots = {name for name, prefix in prefixes.items() if _MATPLOTLIB_TAG in prefix}
    return tables | plots


def _read_prefix(path: Path) -> bytes:
    """Return the first bytes of `path`, or no bytes unless it is a regular file."""
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_PREFIX_BYTES)
