"""A run's status, as display text."""

from dataclasses import dataclass

import sqlalchemy as sa

from rlhf.core.command import format_command
from rlhf.core.phase import Phase
from rlhf.labeling_ui.auth import get_database
from rlhf.storage.location import parse_location
from rlhf.storage.repositories import judgments, log_entries, metrics
from rlhf.storage.repositories.runs import Run

_RECENT_ROW_COUNT = 20  # of metrics, for the estimate of the remaining time: a tenth of the run
_STATUS_EXPLANATIONS = {
    "finished": "Both budgets are spent.",
    "stopped": "Everything is saved.",
    "interrupted": "Its trainer process died. It can continue from the last checkpoint.",
    "failed": "Every answer is saved. Fix the cause first.",
}


@dataclass(frozen=True)
class Status:
    run: Run
    label_count: int
    latest_metrics: dict[str, float]
    remaining_seconds: float | None
    traceback: str  # of a failed run

    @property
    def is_starting(self) -> bool:
        """Whether a trainer holds the run, and has yet to replace its previous status."""
        return bool(self.run.trainer) and self.run.status in ("stopped", "failed")

    @property
    def headline(self) -> str:
        run = self.run
        if self.is_starting:
            return "Starting"
        if run.control_request == "stop" or (run.control_request and run.state == "running"):
            return {"pause": "Pausing", "stop": "Stopping"}[run.control_request]
        return run.activity if run.status == "running" and run.activity else run.state.capitalize()

    @property
    def explanation(self) -> str:
        reasons = (phase.reason for phase in Phase if self.run.activity.startswith(phase.activity))
        explanation = _STATUS_EXPLANATIONS.get(self.run.status) or next(reasons, "")
        return "" if self.is_starting else explanation

    @property
    def error_message(self) -> str:
        return self.run.activity if self.run.status == "failed" else self.run.warning_message

    @property
    def remaining_time(self) -> str:
        if self.run.state != "running" or (seconds := self.remaining_seconds) is None:
            return ""
        if seconds < 100:
            return f"{seconds:.0f} s"
        return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def get_status(tx: sa.Connection, run: Run) -> Status:
    """Return the run's status, with the remaining time extrapolated from its recent speed."""
    rows = metrics.list_latest_metrics(tx, run.id, _RECENT_ROW_COUNT if run.trainer else 1)
    timings, remaining = [row for row in rows if "seconds" in row], None
    if len(timings) > 1:
        seconds, steps = (timings[0][name] - timings[-1][name] for name in ("seconds", "step"))
        remaining = max(0, run.schedule.steps - run.steps) * seconds / steps
    label_count = judgments.count_labels(tx, run.id).labels
    failures = (
        log_entries.list_entries(tx, run.id, "traceback", 1) if run.status == "failed" else []
    )
    traceback = "".join(entry.text for entry in failures)
    return Status(run, label_count, rows[0] if rows else {}, remaining, traceback)


def format_resume_command(run: Run) -> str:
    """Return the command, with --db unless the server uses the default database."""
    db = get_database()
    is_default = db.url == parse_location(None)
    return format_command("resume", run.name, {"db": None if is_default else db.name})
