"""Where a trainer's time goes."""

import time
from collections import defaultdict

from rlhf.core.phase import Phase


class PhaseTimer:
    """It starts from the run's `seconds` and `step` so far. Pauses are left out."""

    def __init__(self, seconds: float, step: int) -> None:
        self._total_seconds, self._step = seconds, step
        self._seconds: dict[Phase, float] = defaultdict(float)
        self.phase, self._started_at = Phase.ROLLING_OUT, time.monotonic()
        self.max_seconds: dict[Phase, float] = defaultdict(float)  # without interruption

    def switch_phase(self, phase: Phase) -> None:
        elapsed = (now := time.monotonic()) - self._started_at
        self._seconds[self.phase] += elapsed
        self.max_seconds[self.phase] = max(self.max_seconds[self.phase], elapsed)
        self.phase, self._started_at = phase, now

    def take_metrics(self, step: int) -> dict[str, float]:
        """Return the speed, and each phase's share of the time, since the last call."""
        self.switch_phase(self.phase)
        seconds = {phase: self._seconds[phase] for phase in Phase if phase is not Phase.PAUSED}
        elapsed, step_count = sum(seconds.values()), step - self._step
        self._total_seconds, self._step = self._total_seconds + elapsed, step
        self._seconds.clear()
        shares = {phase.metric_name: value / elapsed for phase, value in seconds.items()}
        return shares | {"seconds": self._total_seconds, "steps_per_second": step_count / elapsed}
