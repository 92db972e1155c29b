"""The method of Christiano et al. (2017): roll out, select, query, fit, update."""

import time
from dataclasses import dataclass

from rlhf.agent.protocol import Agent
from rlhf.core.phase import Phase
from rlhf.core.transitions import Transitions
from rlhf.data.rollouts import TrajectorySource
from rlhf.data.trajectory_buffer import TrajectoryBuffer
from rlhf.feedback.scheduler import QueryScheduler
from rlhf.reward.drift import DriftDetector
from rlhf.reward.function import RewardFunction
from rlhf.training.recorder import Recorder
from rlhf.training.reward_updater import RewardUpdater

_WAIT_SECONDS = 0.1


@dataclass
class TrainingLoop:
    source: TrajectorySource
    agent: Agent
    buffer: TrajectoryBuffer
    scheduler: QueryScheduler
    reward_updater: RewardUpdater
    reward_function: RewardFunction
    drift_detector: DriftDetector
    recorder: Recorder

    def run(self) -> None:
        """Train until both budgets are spent. The recorder raises if the run must stop sooner."""
        last_round = None
        while True:
            rollout = self._collect_rollout()
            step = self.source.step

            is_new_round = self.scheduler.get_round(step) != last_round
            if last_round is None and self.reward_updater.trainer.is_fitted:
                self._fit_reward()  # a resumed run must load its labels before it measures drift
            if is_new_round:
                self._measure_drift()
            if is_new_round or self.scheduler.is_poll_due:
                self._request_labels()
                last_round = self.scheduler.get_round(step)
            if is_new_round or self._have_raters_changed():
                self._fit_reward()

            self._update_agent(rollout)
            self.recorder.record_progress()
            if step >= self.scheduler.schedule.steps:
                if self.recorder.finish_run():
                    return
                last_round = None  # an undo or a higher budget came in at the last moment

    def _collect_rollout(self) -> Transitions:
        """The first call also fills the buffer, with warm-up rollouts."""
        self.recorder.begin_phase(Phase.ROLLING_OUT)
        while True:
            rollout = self.source.collect_rollout(self.agent.act, self.recorder.report_delay)
            self.buffer.add_rollout(rollout.recorded)
            if self.buffer.is_ready:
                return rollout.transitions
            self.agent.observe_warmup(rollout.transitions)
            self.recorder.check_for_stop()

    def _measure_drift(self) -> None:
        self.recorder.begin_phase(Phase.ASKING)
        had_drifted = self.drift_detector.has_drifted
        self.recorder.add_metrics(self.drift_detector.measure_drift(self.source.step))
        if self.drift_detector.has_drifted and not had_drifted:
            self.scheduler.retire_unseen_pairs(self.source.step)

    def _request_labels(self) -> None:
        """Labels and steps stay near the schedule: whichever is too far ahead waits."""
        self.recorder.begin_phase(Phase.ASKING)
        while shortfall := self.scheduler.request_labels(self.source.step):
            if self._have_raters_changed():
                self._fit_reward()
            self.recorder.record_progress(shortfall)
            self.recorder.begin_phase(Phase.WAITING)
            time.sleep(_WAIT_SECONDS)

    def _fit_reward(self) -> None:
        self.recorder.begin_phase(Phase.FITTING)
        self.recorder.add_metrics(self.reward_updater.update_reward(self.source.step))

    def _update_agent(self, rollout: Transitions) -> None:
        self.recorder.begin_phase(Phase.IMPROVING)
        step = self.source.step
        exploration = self.scheduler.compute_exploration(step)
        rewards, metrics = self.reward_function.score_rollout(rollout, step, exploration)
        progress = self.scheduler.schedule.get_progress(step - rewards.size)
        relabel = self.reward_function.relabel if self.reward_function.has_changed else None
        metrics |= self.agent.update(rollout, rewards, relabel, progress, exploration)
        metrics["true_reward"] = float(rollout.true_rewards.mean())
        if means := self.source.statistics.compute_means():
            metrics["true_return"], episode_length = means
            if "predicted_reward" in metrics:
                metrics["predicted_return"] = episode_length * metrics["predicted_reward"]
        self.recorder.add_metrics(metrics)

    def _have_raters_changed(self) -> bool:
        """Return whether a rater has been excluded or included since the last fit."""
        return self.scheduler.label_set_version > self.reward_updater.label_set_version
