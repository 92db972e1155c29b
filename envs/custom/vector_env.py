"""Many copies of a user's environment, stepped by workers."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np

from rlhf.core.frames import DeferredFrame
from rlhf.core.settings import Settings, is_user_component
from rlhf.core.transitions import Array
from rlhf.envs.base import ReplayMismatchError, StepResult, TaskVectorEnv
from rlhf.envs.custom.episode_start import EpisodeStart
from rlhf.envs.custom.group import GroupOptions, GroupStep, make_group
from rlhf.envs.custom.layout import plan_layout
from rlhf.envs.custom.replay import Episode, Replayer, are_frames_equal
from rlhf.envs.custom.task import CustomTask
from rlhf.envs.custom.worker import LocalWorker, Worker, call_workers


class CustomVectorEnv(TaskVectorEnv):
    """Its workers start at the first `reset`."""

    def __init__(self, task: CustomTask, settings: Settings) -> None:
        super().__init__(task, settings.envs)
        self._task, self._layout = task, plan_layout(task, settings)
        self._recorded_count = task.count_recorded_envs(settings)
        ends = [*accumulate(self._layout.group_sizes)]
        self._slices = [*map(slice, [0, *ends], ends)]
        self._lead_in = task.get_profile(settings).lead_in or 0
        self._options = GroupOptions(
            seeds=[],
            episode_steps=task.count_steps(settings.restart_seconds),
            frame_mode=self._layout.frame_mode,
            records_infos=settings.has_user_rater or is_user_component(settings.select),
        )
        self._workers: list[Worker] = []
        self._replayer = Replayer(task, self._report_wait)
        self._episodes: dict[int, Episode] = {}  # the recorded copies' current ones, for replay
        self._is_audit_due = False
        self._no_frames = np.full(self._recorded_count, b"", dtype=object)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        self.suspend()
        self._start_workers(np.random.default_rng(seed).integers(2**31, size=self.num_envs))
        observations, masks, starts = zip(
            *self._call_workers("reset", [(True,)] * len(self._workers)), strict=True
        )
        self._begin_episodes(starts)
        infos = {} if masks[0] is None else {"action_masks": np.concatenate(masks)}
        return np.concatenate(observations), infos

    def step(self, actions: Array) -> StepResult:
        steps: list[GroupStep] = self._call_workers("step", [(actions[x],) for x in self._slices])
        step = steps[0] if len(steps) == 1 else _merge_steps(steps)
        infos = {"final_obs": step.final_observations, "render_states": self._no_frames}
        if self._episodes:
            infos["render_states"] = self._record_step(actions.copy(), step)
            self._begin_episodes([each.starts for each in steps])
        for key, values in ("render_states", step.frames), ("env_infos", step.infos):
            if values:
                infos[key] = np.array(values, dtype=object)
        for key, array in ("action_masks", step.masks), ("padding", step.padding):
            if array is not None:
                infos[key] = array
        return step.observations, step.rewards, step.terminated, step.truncated, infos

    def suspend(self) -> bool:
        workers, self._workers, self._is_audit_due = self._workers, [], False
        with ExitStack() as stack:
            stack.callback(self._replayer.close)
            for worker in workers:
                stack.enter_context(worker).request_close()
        return True

    def close_extras(self, **_: Any) -> None:
        self.suspend()

    def _start_workers(self, seeds: Array) -> None:
        launcher, arguments = self._task.launcher, []
        for rows in self._slices:
            options = self._options._replace(
                seeds=seeds[rows].tolist(),
                recorded_count=max(0, min(rows.stop, self._recorded_count) - rows.start),
                is_audited=self._is_audited and rows.start == 0,
            )
            arguments.append((make_group, self._task.spec, options))
            is_single = rows.stop - rows.start == 1
            role = f"copy {rows.start}" if is_single else f"copies {rows.start} to {rows.stop - 1}"
            self._workers.append(
                LocalWorker(launcher.recipe)
                if self._layout.in_process
                else launcher.start_worker(role, self._report_wait)
            )
        self._call_workers("create", arguments)

    @property
    def _is_audited(self) -> bool:
        """With a lead-in, one frame of a copy that has not been rendering would differ anyway."""
        return self._layout.frame_mode == "replay" and not self._lead_in

    def _call_workers(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        return call_workers(self._workers, method, arguments, self._layout.concurrency)

    def _report_wait(self) -> None:
        if self.on_wait:
            self.on_wait()

    def _begin_episodes(self, starts: Sequence[dict[int, EpisodeStart]]) -> None:
        for rows, group_starts in zip(self._slices, starts, strict=True):
            self._episodes |= {rows.start + n: Episode(x) for n, x in group_starts.items()}

    def _record_step(self, actions: Array, step: GroupStep) -> Array:
        states, self._is_audit_due = self._no_frames.copy(), self._is_audited
        for index, episode in self._episodes.items():
            render_steps = partial(self._render_steps, episode)
            states[index] = DeferredFrame(render_steps, len(episode.actions))
            episode.add_step(actions[index], step, index)
        return states

    def _render_steps(self, episode: Episode, steps: Sequence[int]) -> list[bytes]:
        if self._is_audit_due and (current := self._episodes[0]).actions:
            # Equal observations do not show that what only `render` depends on is equal too.
            self._is_audit_due = False
            [replayed] = self._replayer.render_steps(current, [len(current.actions) - 1], 0)
            if not are_frames_equal(replayed, self._workers[0].call_method("render_first_copy")):
                raise ReplayMismatchError("A replayed step looks different from the original.")
        return self._replayer.render_steps(episode, steps, self._lead_in)


def _merge_steps(steps: list[GroupStep]) -> GroupStep:
    *arrays, frames, infos, _, _ = zip(*steps, strict=True)
    merged: Any = [None if parts[0] is None else np.concatenate(parts) for parts in arrays]
    return GroupStep(*merged, [*chain(*frames)], [*chain(*infos)], {})  # type: ignore[call-arg]


make_vector_env = CustomVectorEnv
