"""Command output: a text table, or one JSON value."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any


@contextmanager
def collect_result(as_json: bool) -> Iterator[dict[str, Any]]:
    """Yield a dictionary to fill. If `as_json`, print it on exit and redirect prints to stderr."""
    result: dict[str, Any] = {}
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        yield result
    if as_json:
        print(json.dumps(result))


def print_table(rows: Sequence[dict[str, Any]], as_json: bool, empty_message: str = "") -> None:
    """Print `rows` as JSON or as a table. `empty_message` replaces a table with no rows."""
    if as_json or not rows:
        print(json.dumps(rows) if as_json else empty_message)
        return
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for title, value in rows[0].items():
        table.add_column(title, justify="right" if type(value) is int else "left", overflow="fold")
    for row in rows:
        table.add_row(
            *(f"{value:,}" if type(value) is int else str(value) for value in row.values())
        )
    width = None if sys.stdout.isatty() else 1000  # a pipe gets one line per row
    console = Console(markup=False, emoji=False, width=width)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
