"""Storing a run's status, metrics and checkpoints as it trains, and obeying pause and stop."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from rlhf.core.interrupts import StopRequested
from rlhf.core.phase import Phase
from rlhf.core.runtime_options import MetricsCallback
from rlhf.storage.repositories import checkpoints, clips, judgments, metrics, pairs, runs
from rlhf.storage.services.run_lock import RunLock
from rlhf.training.phase_timer import PhaseTimer
from rlhf.training.progress import ProgressDisplay
from rlhf.training.state import TrainingState

_STATUS_SECONDS, _DELAY_SECONDS = 1, 2
_CHECKPOINT_SECONDS = 10
_METRIC_ROW_COUNT = 200  # per run, whatever its length


class Recorder:
    """`check_for_stop` raises if the run must stop. `record_result` gives a clip for a person."""

    def __init__(
        self,
        lock: RunLock,
        run: runs.Run,
        state: TrainingState,
        display: ProgressDisplay,
        callback: MetricsCallback,
        check_for_stop: Callable[[], None],
        record_result: Callable[[], bytes],
        warmup_steps: int = 0,
    ) -> None:
        self._warmup_steps = warmup_steps
        self._lock, self._run, self._state, self._display = lock, run, state, display
        self._callback, self.check_for_stop, self._record_result = (
            callback,
            check_for_stop,
            record_result,
        )
        self._metrics: dict[str, float] = {}
        self._pending_rows: list[dict[str, float]] = []  # wait for the next write
        self._reported_at, self._saved_at, self._saved_decile = 0.0, time.monotonic(), -1
        self._started_at = time.monotonic()
        self._has_unsaved_changes, self._last_row_step = False, run.steps
        with lock.db.read() as tx:
            seconds = sum(row.get("seconds", 0) for row in metrics.list_latest_metrics(tx, run.id))
        self._timer = PhaseTimer(seconds, run.steps)

    def begin_phase(self, phase: Phase) -> None:
        """Time the phase, and report it if it can last long enough to be seen."""
        self._timer.switch_phase(phase)
        is_slow = self._timer.max_seconds[phase] > _STATUS_SECONDS
        if is_slow and not self._run.activity.startswith(phase.activity):
            self._report_status(phase.activity)

    def report_delay(self) -> None:
        """Show progress, and obey a stop, within a phase that takes seconds."""
        if time.monotonic() - max(self._reported_at, self._started_at) < _DELAY_SECONDS:
            return
        self.check_for_stop()
        source, phase = self._state.source, self._timer.phase
        activity, step = phase.activity, source.step + source.pending_steps
        if phase is Phase.ROLLING_OUT:
            activity += f": {step:,} steps taken"
            if step < self._warmup_steps:
                activity += f" of {self._warmup_steps:,} before the first pair (see --first-steps)"
        self._report_status(activity)
        if self._run.control_request == "stop":
            raise StopRequested

    def add_metrics(self, values: dict[str, float]) -> None:
        """Take the metrics of a fit or an update, which may also have changed the weights."""
        self._metrics |= values
        self._has_unsaved_changes = True

    def record_progress(self, shortfall: int = 0) -> None:
        """Store whatever is due. `shortfall` is how many labels training is waiting for."""
        self.check_for_stop()
        self._timer.switch_phase(Phase.SAVING)
        now, step, total_steps = time.monotonic(), self._state.source.step, self._run.schedule.steps
        if now - self._saved_at > _CHECKPOINT_SECONDS or self._get_decile() > self._saved_decile:
            self.save_checkpoint()
        is_row_due = step - self._last_row_step >= total_steps / _METRIC_ROW_COUNT
        if not shortfall and step > self._last_row_step and (is_row_due or step >= total_steps):
            self._add_row(step)
        if now - self._reported_at > _STATUS_SECONDS:
            waiting = f"{Phase.WAITING.activity}: {shortfall} more needed"
            self._report_status(waiting if shortfall else Phase.IMPROVING.activity, steps=step)
        while self._run.control_request:
            self._obey_control_request()

    def save_checkpoint(self) -> None:
        self._saved_at = time.monotonic()
        if not self._has_unsaved_changes:
            return
        checkpoint = self._state.make_checkpoint()
        with self._write() as tx:
            checkpoints.add_checkpoint(tx, self._run.id, checkpoint, self._run.schedule.steps)
            self._update_run(tx, steps=checkpoint.step)
        self._has_unsaved_changes, self._saved_decile = False, self._get_decile()

    def finish_run(self) -> bool:
        """Mark the run finished and return True, unless more is asked of it after all."""
        self.save_checkpoint()
        result = self._record_result() if self._run.settings.needs_person else None
        step, version = self._state.source.step, self._state.reward_updater.label_set_version
        with self._write() as tx:
            run = runs.get_run(tx, self._run.id)
            label_count = judgments.count_labels(tx, run.id).labels
            is_behind = step < run.schedule.steps or version < run.label_set_version
            if is_behind or label_count < run.schedule.labels:
                return False
            if result:
                clips.add_clip(tx, run.id, result, "episode", step, with_video=True)
            pairs.retire_open_pairs(tx, run.id)
            self._update_run(
                tx, status="finished", activity="Finished", dismissed=False, control_request=""
            )
        self._display.show_status(self._run, label_count, self._metrics.get("true_reward"))
        return True

    def _get_decile(self) -> int:
        return checkpoints.compute_decile(self._state.source.step, self._run.schedule.steps)

    def _add_row(self, step: int) -> None:
        self._last_row_step, schedule, settings = step, self._run.schedule, self._run.settings
        row = {"step": step} | self._metrics | self._timer.take_metrics(step)
        row["labels_due"] = schedule.count_labels_due(schedule.get_round(step, settings), settings)
        with self._lock.db.read() as tx:
            row["labels"] = judgments.count_labels(tx, self._run.id).labels
        self._pending_rows.append(row)

    @contextmanager
    def _write(self) -> Iterator[sa.Connection]:
        """A transaction that also stores the pending rows. They are published once committed."""
        stored_rows = []
        with self._lock.write() as tx:
            for row in self._pending_rows:
                values = {name: value for name, value in row.items() if name != "step"}
                stored_values = metrics.add_metrics(tx, self._run.id, int(row["step"]), values)
                stored_rows.append({"step": row["step"]} | stored_values)
            if self._pending_rows:
                runs.update_run(tx, self._run.id, steps=self._pending_rows[-1]["step"])
            yield tx
        self._pending_rows = []
        for row in stored_rows:
            self._callback(row)

    def _update_run(self, tx: sa.Connection, **values: object) -> None:
        runs.update_run(tx, self._run.id, **values)
        self._run = runs.get_run(tx, self._run.id)

    def _report_status(self, activity: str, **values: int) -> None:
        self._reported_at = time.monotonic()
        with self._write() as tx:
            self._update_run(tx, activity=activity, **values)
            label_count = judgments.count_labels(tx, self._run.id).labels
        self._display.show_status(self._run, label_count, self._metrics.get("true_reward"))

    def _obey_control_request(self) -> None:
        if self._run.control_request == "stop":
            raise StopRequested
        self.save_checkpoint()
        self._timer.switch_phase(Phase.PAUSED)
        time.sleep(_STATUS_SECONDS / 2)
        self.check_for_stop()
        self._report_status(Phase.PAUSED.activity)
