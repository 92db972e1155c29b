"""Seeded faults, while synthetic raters answer over HTTP and a sweep runs on Dask.

python -m benchmarks.faults [--small-disk DIRECTORY]

DIRECTORY must be a separate file system of under 1 GB, which the benchmark fills:
    mount -t tmpfs -o size=400m tmpfs DIRECTORY
"""

import shutil
from pathlib import Path

import typer

from benchmarks.results import Results
from tests.support.fault_injection import run_fault_scenario

ROUNDS, FAULTS_PER_ROUND, LABELS = 2, 22, 300  # for each database


def main(small_disk: Path | None = None) -> None:
    if small_disk and shutil.disk_usage(small_disk).total > 1e9:
        raise SystemExit(f"{small_disk} is on a large file system, which will not be filled.")
    results = Results("faults")
    for seed in range(1, ROUNDS + 1):
        for database in "sqlite", "postgresql":
            if not results.has_case(case := {"database": database, "seed": seed}):
                log_directory = results.create_case_directory(case)
                results.add_row(
                    case,
                    run_fault_scenario(
                        database, seed, FAULTS_PER_ROUND, LABELS, log_directory, small_disk
                    ),
                )


if __name__ == "__main__":
    typer.run(main)
