"""Showing a run's progress: live bars in a terminal, plain lines in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich import progress
from rich.console import Console

from rlhf.storage.repositories.runs import Run

_LOG_SECONDS = 10


class ProgressDisplay:
    def __init__(self, console: Console) -> None:
        self._console, self._logged_at = console, -float("inf")
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.completed:,.0f} / {task.total:,.0f}", justify="right"),
            progress.TextColumn("{task.fields[note]}", style="dim", markup=False),
            console=console,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._step_bar = self._bars.add_task("Steps", note="", visible=False)
        self._label_bar = self._bars.add_task("Labels", note="", visible=False)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def show_status(self, run: Run, label_count: int, true_reward: float | None) -> None:
        note, steps, labels = run.activity, run.schedule.steps, run.schedule.labels
        # A person is teaching their own idea of the goal, which the script would only bias.
        if true_reward is not None and not run.settings.needs_person:
            note += f", true reward {true_reward:.3g} a step"
        self._bars.update(self._step_bar, completed=run.steps, total=steps, note=note, visible=True)
        self._bars.update(self._label_bar, completed=label_count, total=labels, visible=labels > 0)
        is_due = time.monotonic() - self._logged_at > _LOG_SECONDS or run.status == "finished"
        if is_due and not self._console.is_terminal:
            self._logged_at = time.monotonic()
            self._console.print(
                f"steps {run.steps:,}/{steps:,}  labels {label_count:,}/{labels:,}  {note}"
            )


@contextmanager
def announce_if_slow(console: Console, activity: str) -> Iterator[None]:
    """Print `activity` once the block has taken a second, and then at intervals."""
    is_done, start_time = threading.Event(), time.monotonic()

    def announce() -> None:
        timeout = 1
        while not is_done.wait(timeout):
            console.print(f"{activity} ({time.monotonic() - start_time:.0f} s)")
            timeout = _LOG_SECONDS

    (thread := threading.Thread(target=announce, daemon=True)).start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
