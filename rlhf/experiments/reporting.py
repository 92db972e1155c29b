"""`rlhf.report`: tables and plots that compare finished runs across seeds."""

import io
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rlhf.experiments import plots, report_files
from rlhf.experiments.report_rows import ReportRow, build_rows
from rlhf.storage.database import Database
from rlhf.storage.location import Location
from rlhf.storage.transfer import spreadsheet

_CSV_DECIMALS = 4


def report(
    *names: str, db: Location = None, out: str | Path | None = None, force: bool = False
) -> list[dict[str, Any]]:
    """Return a summary of each group of finished runs that differ only in their seed.

    `names` are run names or globs; the default is all runs. If `out` is given, summary.csv,
    runs.csv, returns.png and curves.png are written to that directory.

    Raises `UserError` if a name matches no run or, unless `force` is set, if a file that no report
    wrote would be replaced.
    """
    if out is not None:
        report_files.check_output_directory(Path(out), force)  # before scoring, which is slow
    with Database(db) as database:
        rows = build_rows(database, names)
    if out is not None and rows:
        report_files.write_files(Path(out), _encode_files(rows), force)
    return [row.to_summary_record() for row in rows]


def _encode_files(rows: list[ReportRow]) -> dict[str, bytes]:
    return {
        "summary.csv": _encode_table([row.to_summary_record() for row in rows]),
        "runs.csv": _encode_table([record for row in rows for record in row.to_run_records()]),
        "returns.png": _encode_figure(plots.plot_returns(rows)),
        "curves.png": _encode_figure(plots.plot_learning_curves(rows)),
    }


def _encode_table(records: list[dict[str, Any]]) -> bytes:
    cells = ([_round_float(value) for value in record.values()] for record in records)
    return spreadsheet.encode_csv([list(records[0]), *cells])


def _encode_figure(figure: Figure) -> bytes:
    figure.savefig(image := io.BytesIO(), format="png", metadata=report_files.PLOT_METADATA)
    return image.getvalue()


def _round_float(value: Any) -> Any:
    return round(value, _CSV_DECIMALS) if isinstance(value, float) else value
