"""`rlhf sweep` and `rlhf report`."""

import json
import signal
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rlhf.cli.options import DbOption, JsonOption
from rlhf.cli.output import print_table
from rlhf.core.errors import UserError

app = typer.Typer()


@app.command("sweep")
def run_sweep(
    files: Annotated[list[Path], typer.Argument(metavar="FILE.toml...")],
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address. Default: this machine's cores.")
    ] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train every combination of a file's options. Repeat the command to resume."""
    from rlhf.experiments.sweep import sweep

    for signal_number in signal.SIGINT, signal.SIGTERM:  # as `train` does, even in the background
        signal.signal(signal_number, signal.default_int_handler)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        results = sweep(*files, db=db, scheduler=scheduler)
    print(json.dumps([*map(asdict, results)]) if as_json else "Compare them with: rlhf report")
    if failed := [result for result in results if result.error]:
        raise UserError(
            f"{len(failed):,} of {len(results):,} runs failed. {failed[0].name}: {failed[0].error}"
        )


@app.command("report")
def write_report(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="Names or globs, as in 'walker*'. Default: all."),
    ] = None,
    out: Annotated[Path, typer.Option(help="A directory for the tables and plots.")] = Path(
        "report"
    ),
    force: Annotated[
        bool, typer.Option("--force", help="Replace files in --out that no report wrote.")
    ] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare finished runs across seeds, between random play and the true-reward baseline."""
    from rlhf.experiments import reporting

    rows = reporting.report(*names or [], db=db, out=out, force=force)
    print_table(
        rows if as_json else [*map(_format_row, rows)], as_json, "No finished runs to score."
    )
    if rows and not as_json:
        print(f"Medians, with the range across seeds. Tables and plots are in {out}.")
        if any(row["baseline_return"] is None for row in rows):
            print("A score needs runs of the same task and steps with --reward true.")


def _format_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return a summary's table cells, with each statistic as "median (low to high)"."""

    def format_range(name: str) -> str:
        if row[name] is None:
            return "-"
        values = (row[name + suffix] for suffix in ("", "_low", "_high"))
        median, low, high = (format(v, ",.0f" if abs(v) >= 100 else "z.2f") for v in values)
        return f"{median} ({low} to {high})" if row["seeds"] > 1 else median

    key_columns = {key: row[key] for key in ("task", "variant", "labels", "steps", "seeds")}
    return key_columns | {name: format_range(name) for name in ("return", "score")}
