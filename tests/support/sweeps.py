"""Sweep files of short runs."""

from pathlib import Path

from rlhf.storage.database import Database
from rlhf.storage.repositories import runs
from tests.support.settings import TINY

SWEEP_OPTIONS = {"task": "reacher", "rater": "oracle", "labels": 12, "steps": 2048} | TINY


def write_sweep_file(**options):
    """Write `options` over `SWEEP_OPTIONS` to sweep.toml, and return that name."""
    lines = (f"{key} = {value!r}\n" for key, value in (SWEEP_OPTIONS | options).items())
    Path("sweep.toml").write_text("".join(lines))
    return "sweep.toml"


def list_stored_runs():
    with Database(create=True) as db, db.read() as tx:
        return runs.list_runs(tx)
