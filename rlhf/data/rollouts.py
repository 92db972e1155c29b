"""Collecting rollouts from a Gymnasium vector environment."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv

from rlhf.core.transitions import Array, Transitions
from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.devices import limit_threads


class Rollout(NamedTuple):
    transitions: Transitions  # (time, envs)
    recorded: Transitions  # (time, recorded envs), with render states


class EpisodeStatistics:
    """The latest episodes' returns. With `full_length`, they are scaled to that many steps."""

    def __init__(self, env_count: int, full_length: int | None = None) -> None:
        self._full_length = full_length
        self._returns, self._start_times, self._time = np.zeros(env_count), np.zeros(env_count), 0
        self._episodes: deque[tuple[float, float]] = deque(maxlen=env_count)

    def add_step(self, rewards: Array, done: Array) -> None:
        self._returns += rewards
        self._time += 1
        for index in np.flatnonzero(done):
            self._episodes.append((self._returns[index], self._time - self._start_times[index]))
            self._returns[index], self._start_times[index] = 0, self._time

    def restart_episodes(self, mask: Any = ...) -> None:
        self._returns[mask], self._start_times[mask] = 0, self._time

    def compute_means(self) -> tuple[float, float] | None:
        """Return the mean return and length, once an episode has ended."""
        if not self._episodes:
            return None
        mean_return, mean_length = np.mean(self._episodes, axis=0).tolist()
        length = self._full_length or mean_length
        return mean_return * length / mean_length, length


class TrajectorySource(Protocol):
    """Where a run's transitions come from: a vector environment, or a dataset."""

    step: int
    pending_steps: int  # of the rollout that is being collected
    statistics: EpisodeStatistics

    def collect_rollout(
        self, act: Callable[..., Array], on_step: Callable[[], None]
    ) -> Rollout: ...


class RolloutSource:
    """`env` must reset in the same step, and use the agent's spaces. `step` counts every step."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        spaces: SpaceAdapter,
        *,
        rollout_steps: int,
        recorded_count: int,
        seed: int,
        full_episode_steps: int | None = None,
        prepare_env: Callable[[int], None] = lambda step: None,
    ) -> None:
        if (mode := env.metadata.get("autoreset_mode")) != AutoresetMode.SAME_STEP:
            raise ValueError(f"env has autoreset_mode {mode}, and needs AutoresetMode.SAME_STEP.")
        self._env, self._spaces, self._prepare_env = env, spaces, prepare_env
        self._rollout_steps, self._recorded_count, self.step = rollout_steps, recorded_count, 0
        self.statistics = EpisodeStatistics(env.num_envs, full_episode_steps)
        self._seed, self._is_reset_due = seed, True
        self.pending_steps = 0  # of the rollout that is being collected

    def request_reset(self) -> None:
        """Start new episodes in the next rollout."""
        self._seed, self._is_reset_due = self._seed + 1, True
        self.statistics.restart_episodes()

    @torch.inference_mode()
    def collect_rollout(
        self, act: Callable[..., Array], on_step: Callable[[], None] = lambda: None
    ) -> Rollout:
        """`act` takes the observations, and then the action masks if there are any."""
        if self._is_reset_due:
            self._observations, reset_infos = self._env.reset(seed=self._seed)
            self._masks, self._is_reset_due = reset_infos.get("action_masks"), False
        self._prepare_env(self.step)
        rows = []
        with limit_threads(1):  # idle ones would spin on the cores that the simulators need
            for _ in range(self._rollout_steps):
                rows.append(self._take_step(act))
                self.pending_steps += self._env.num_envs
                on_step()
        *columns, infos = zip(*rows, strict=True)
        observations, actions, next_observations, terminated, truncated, rewards = map(
            np.stack, columns
        )
        actions = self._spaces.encode_actions(self._spaces.to_env_actions(actions))
        transitions = Transitions.create(observations, actions, next_observations, terminated)
        transitions = transitions.replace_arrays(
            truncated=truncated, true_rewards=rewards.astype(np.float32, copy=False)
        )
        if "padding" in infos[0]:
            transitions = _mark_padding(transitions, np.stack([x["padding"] for x in infos]))
        extras = {
            field: np.stack([info[key] for info in infos])
            for field, key in (("render_states", "render_states"), ("infos", "env_infos"))
            if key in infos[0]
        }
        self.step, self.pending_steps = self.step + terminated.size, 0
        return Rollout(transitions, transitions[:, : self._recorded_count].replace_arrays(**extras))

    def _take_step(self, act: Callable[..., Array]) -> tuple[Any, ...]:
        observations = self._observations
        actions = act(observations) if self._masks is None else act(observations, self._masks)
        self._observations, rewards, terminated, truncated, infos = self._env.step(actions)
        self._masks, next_observations = infos.get("action_masks"), self._observations
        if (done := terminated | truncated).any():
            next_observations = next_observations.copy()
            next_observations[done] = np.stack(infos["final_obs"][done])
        self.statistics.add_step(infos.get("scores", rewards), infos.get("games_over", done))
        if "padding" in infos:
            self.statistics.restart_episodes(infos["padding"])
        return observations, actions, next_observations, terminated, truncated, rewards, infos


def _mark_padding(transitions: Transitions, padding: Array) -> Transitions:
    """A step that only reset its copy becomes an episode of its own, in the absorbing state."""
    stays = np.where(padding[..., None], transitions.observations, transitions.next_observations)
    marked = transitions.replace_arrays(next_observations=stays).to_absorbing_state(padding)
    return marked.replace_arrays(truncated=marked.truncated | padding)
