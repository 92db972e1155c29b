"""Benchmark results: one JSON line per finished case, so that a benchmark can resume."""

import json
import shutil
from pathlib import Path
from typing import Any

BENCHMARK_DIRECTORY = Path(__file__).parent
SEEDS = [2, 3, 4]  # never used for tuning, which takes 1, and seeds from 100 up
FRESH_SEEDS = [5, 6, 7]  # for defaults that were changed after results on those had been seen
LATEST_SEEDS = [8, 9, 10]  # and for those that were changed after these
REPORTING_SEEDS = [31, 32, 33]  # for the present defaults of continuous control
DATABASE_DIRECTORY = BENCHMARK_DIRECTORY / "runs"  # one per case, kept for inspection


def has_bfloat16() -> bool:
    """Return whether the CPU supports bfloat16, which strongly affects Atari throughput."""
    import torch

    from rlhf.networks import devices

    return devices.has_bfloat16(torch.device("cpu"))


class Results:
    def __init__(self, name: str) -> None:
        self._path = BENCHMARK_DIRECTORY / "results" / f"{name}.jsonl"

    def read_rows(self) -> list[dict[str, Any]]:
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        return [json.loads(line) for line in lines]

    def has_case(self, case: dict[str, Any]) -> bool:
        return any(row["case"] == case for row in self.read_rows())

    def add_row(self, case: dict[str, Any], measurements: dict[str, Any]) -> None:
        line = json.dumps({"case": case, **measurements})
        print(line, flush=True)
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("a") as file:
            print(line, file=file)

    def prepare_database_path(self, case: dict[str, Any]) -> Path:
        """Return the database path of `case`, after deleting any files of an earlier attempt."""
        DATABASE_DIRECTORY.mkdir(exist_ok=True)
        path = DATABASE_DIRECTORY / ("-".join(map(str, [self._path.stem, *case.values()])) + ".db")
        for stale_path in DATABASE_DIRECTORY.glob(path.name + "*"):
            stale_path.unlink()
        return path

    def create_case_directory(self, case: dict[str, Any]) -> Path:
        path = self.prepare_database_path(case).with_suffix("")
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        return path
