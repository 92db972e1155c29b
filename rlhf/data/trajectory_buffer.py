"""The agent's latest behavior, from which clips are cut."""

import numpy as np

from rlhf.core.settings import MIN_CLIP_LENGTHS
from rlhf.core.transitions import Array, Transitions

_MIN_TERMINAL_SHARE = 0.1  # of clips that show a termination, if there is any


class TrajectoryBuffer:
    """A ring buffer of each environment's latest `capacity` steps. One integer indexes a step.

    A negative index, `~index`, is the absorbing state that follows that step.
    """

    def __init__(
        self, capacity: int, min_steps: int, clip_steps: int, random: np.random.Generator
    ) -> None:
        self.min_steps = max(min_steps, MIN_CLIP_LENGTHS * clip_steps)
        self._capacity, self._clip_steps = max(capacity, self.min_steps), clip_steps
        self._random, self._added_count = random, 0
        self._demonstrations: Transitions | None = None
        self._required_count = self.min_steps

    @property
    def is_ready(self) -> bool:
        return self._added_count >= self._required_count

    def add_demonstrations(self, demonstrations: Transitions) -> None:
        """Take (time, envs) transitions, to precede the first rollout and its `min_steps`."""
        self._demonstrations = demonstrations
        self._required_count += len(demonstrations.terminated)
        self._capacity = max(self._capacity, self._required_count)

    def add_rollout(self, rollout: Transitions) -> None:
        """Append (time, envs) transitions."""
        if not self._added_count:
            self._ring = rollout[np.zeros(self._capacity, dtype=int)]
        if demonstrations := self._demonstrations:
            self._demonstrations, infos = None, np.full(demonstrations.done.shape, "{}", object)
            self.add_rollout(
                demonstrations.replace_arrays(infos=None if rollout.infos is None else infos)
            )
        length = len(rollout.terminated)
        rows = (self._added_count + np.arange(length))[-self._capacity :] % self._capacity
        for name, array in self._ring.arrays.items():
            array[rows] = vars(rollout)[name][-self._capacity :]
        self._added_count += length

    def truncate_episodes(self) -> None:
        """End every episode at its latest step."""
        self._ring.truncated[(self._added_count - 1) % self._capacity] = True

    def get_transitions(self, indices: Array, with_render_states: bool = False) -> Transitions:
        """Return transitions whose leading axes are those of `indices`."""
        ring = self._ring
        if not with_render_states:
            ring = ring.replace_arrays(render_states=None, infos=None)
        absorbing = indices < 0
        steps = ring[np.divmod(np.where(absorbing, ~indices, indices), self._env_count)]
        return steps.to_absorbing_state(absorbing) if absorbing.any() else steps

    def sample_steps(self, count: int, random: np.random.Generator | None = None) -> Array:
        """Return (count,) indices."""
        random = random or self._random
        rows = random.integers(min(self._added_count, self._capacity), size=count)
        return np.asarray(rows * self._env_count + random.integers(self._env_count, size=count))

    def sample_pairs(self, count: int) -> Array:
        """Return (count, 2, clip steps) indices of two different clips, each within one episode."""
        oldest = max(0, self._added_count - self._capacity)
        rows = np.arange(oldest, self._added_count) % self._capacity
        starts, envs, ends = self._find_windows(rows)
        first = self._random.integers(len(starts), size=count)
        padded = np.flatnonzero(ends < starts + self._clip_steps - 1)
        if 0 < len(padded) < _MIN_TERMINAL_SHARE * len(starts):  # a rare one may be the goal itself
            replaced = self._random.random(count) < 2 * _MIN_TERMINAL_SHARE
            first[replaced] = self._random.choice(padded, replaced.sum())
        second = (first + self._random.integers(1, len(starts), size=count)) % len(starts)
        chosen = np.stack([first, second], axis=1)[..., None]
        times = starts[chosen] + np.arange(self._clip_steps)
        indices = rows[np.minimum(times, ends[chosen])] * self._env_count + envs[chosen]
        return np.asarray(np.where(times > ends[chosen], ~indices, indices))

    @property
    def _env_count(self) -> int:
        return int(self._ring.terminated.shape[1])

    def _find_windows(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return each possible clip's start time, environment, and its episode's last time.

        A clip may run past a termination, if it shows enough of what led to it. So may a whole
        episode that was truncated, or only failures would be shown.
        """
        done, times = self._ring.done[rows], np.arange(len(rows))[:, None]
        ends = np.minimum.accumulate(np.where(done, times, len(rows) - 1)[::-1])[::-1]
        lengths = ends - times + 1
        is_first = np.roll(done, 1, axis=0) & (times > 0)
        is_whole_episode = is_first & np.take_along_axis(done, ends, axis=0)
        terminates = np.take_along_axis(self._ring.terminated[rows], ends, axis=0)
        usable = (lengths >= self._clip_steps) | is_whole_episode
        usable |= terminates & (4 * lengths >= self._clip_steps)
        usable &= ~self._ring.absorbing[rows]
        starts, envs = np.nonzero(usable)
        return starts, envs, ends[usable]
