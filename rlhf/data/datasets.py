"""A dataset as the source of a run's transitions, in place of rollouts."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlhf.core.transitions import Array, Transitions
from rlhf.data.rollouts import EpisodeStatistics, Rollout
from rlhf.envs.dataset.episodes import Dataset, Episode
from rlhf.envs.dataset.frames import FrameReader, defer_frames
from rlhf.envs.spaces import SpaceAdapter

_WINDOW_CLIPS = 3  # from one episode, so that a rollout draws on many
_MAX_INFO_VALUES = 256  # in one step; a larger info is an image


class DatasetSource:
    """Its rollouts are (time, 1): one window after another, each from a random episode.

    Only the episode at hand is in memory. `step` counts every step that has been read.
    """

    def __init__(
        self,
        dataset: Dataset,
        spaces: SpaceAdapter,
        *,
        rollout_steps: int,
        clip_steps: int,
        seed: int,
        frame_reader: FrameReader | None,
        keeps_infos: bool,
    ) -> None:
        self._dataset, self._spaces, self._frame_reader = dataset, spaces, frame_reader
        self._rollout_steps, self._keeps_infos = rollout_steps, keeps_infos
        self._windows = self._read_windows(_WINDOW_CLIPS * clip_steps, np.random.default_rng(seed))
        self._unused: list[Transitions] = []
        self.step = self.pending_steps = 0
        self.statistics = EpisodeStatistics(1)  # stays empty, as windows are not whole episodes

    def collect_rollout(
        self, act: Callable[..., Array], on_step: Callable[[], None] = lambda: None
    ) -> Rollout:
        """The actions are the recorded ones, so `act` is not called."""
        while sum(len(window.terminated) for window in self._unused) < self._rollout_steps:
            self._unused.append(next(self._windows))
            on_step()
        steps = Transitions.concatenate(self._unused)
        self._unused, self.step = [steps[self._rollout_steps :]], self.step + self._rollout_steps
        recorded = steps[: self._rollout_steps, None]
        return Rollout(recorded.replace_arrays(render_states=None, infos=None), recorded)

    def _read_windows(self, length: int, random: np.random.Generator) -> Iterator[Transitions]:
        while True:
            for episode in self._dataset.iterate_episodes(random):
                # Drawn from beyond both ends, so that clips show starts and terminations too.
                start = int(random.integers(episode.step_count + 1)) - length // 2
                start = max(0, min(start, episode.step_count - length))
                steps = range(start, min(start + length, episode.step_count))
                yield self._dataset.encode_steps(self._spaces, episode, steps).replace_arrays(
                    render_states=defer_frames(self._frame_reader, episode.id, steps),
                    infos=_encode_infos(episode, steps) if self._keeps_infos else None,
                )


def _encode_infos(episode: Episode, steps: range) -> Array:
    def select_values(infos: dict[str, Any], step: int) -> dict[str, Any]:
        # Counted from the end, since the rows may begin with that of the reset.
        return {
            key: select_values(rows, step)
            if isinstance(rows, dict)
            else np.asarray(rows[step - episode.step_count]).tolist()
            for key, rows in infos.items()
            if isinstance(rows, dict)
            or (np.ndim(rows) and len(rows) >= episode.step_count >= rows.size / _MAX_INFO_VALUES)
        }

    def format_value(value: Any) -> str:  # HDF5 gives strings as bytes
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    texts = [json.dumps(select_values(episode.infos, step), default=format_value) for step in steps]
    return np.array(texts, dtype=object)
