"""Paths of the copies that are made of a SQLite file before it is upgraded."""

import glob
import re
from itertools import count
from pathlib import Path

_SUFFIX = r"\.schema-[0-9]{4}(\.[0-9]+)?\.bak"


def choose_copy_path(database_path: Path, revision: str) -> Path:
    """Return a path that is free, since an earlier copy may hold other data."""
    stem = f"{database_path}.schema-{revision}"
    paths = (Path(f"{stem}.bak" if number == 1 else f"{stem}.{number}.bak") for number in count(1))
    return next(path for path in paths if not (path.exists() or path.is_symlink()))


def is_upgrade_copy(path: Path) -> bool:
    return bool(re.search(f"{_SUFFIX}$", path.name))


def list_copies(database_path: Path) -> list[Path]:
    """Return the copies' paths, including the copies of copies that releases to 0.7.0 made."""
    return _list_siblings(database_path, f"({_SUFFIX})+")


def delete_incomplete_copies(database_path: Path) -> None:
    """Delete the partial copies that killed processes have left."""
    for path in _list_siblings(database_path, rf"({_SUFFIX})+\.part(-journal)?"):
        path.unlink()


def _list_siblings(path: Path, suffix_pattern: str) -> list[Path]:
    siblings = sorted(path.parent.glob(f"{glob.escape(path.name)}.*"))
    return [each for each in siblings if re.fullmatch(suffix_pattern, each.name[len(path.name) :])]
