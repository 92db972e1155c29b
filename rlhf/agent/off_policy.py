"""SAC on a replay buffer that is relabeled whenever the reward changes."""

import copy
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

import numpy as np
import torch
from stable_baselines3 import SAC
from torch import nn

from rlhf.agent import sac
from rlhf.agent.algorithm import get_optimizer_class, set_up_algorithm
from rlhf.agent.encoders import choose_architecture
from rlhf.agent.exploration import make_warmup_noise
from rlhf.agent.policy import SacPolicy
from rlhf.agent.replay_buffer import RelabeledReplayBuffer
from rlhf.core.settings import Settings
from rlhf.core.transitions import Array, Transitions
from rlhf.envs.base import Task
from rlhf.networks.serialization import Parts

_MAX_REPLAY_STEPS, _MAX_REPLAY_BYTES = 500_000, 2**29
_INITIAL_TEMPERATURE, _TEMPERATURE_RATE = 0.1, 4e-3
_FINAL_RATE_SHARE = 0.1
_MAX_ENTROPY = 0.6  # per dimension; a uniform distribution has 0.69
# For a policy that starts with a skill. Its anchor is stronger while the critics are untrained.
_SKILLED_TEMPERATURE = 0.005
_INITIAL_ANCHOR_FACTOR, _ANCHOR_HALVING_UPDATES = 400, 2000
_CHUNK_ROWS = 2**14  # sampled at once, which bounds the memory of a long rollout's batches


class SacAgent:
    """Gradient steps run on a second thread, while a copy of the actor collects the next rollout.

    Every random draw is made on the caller's thread, so results do not depend on timing.
    """

    def __init__(
        self,
        task: Task,
        settings: Settings,
        seed: int | None,
        device: torch.device,
        trainable: bool,
    ) -> None:
        self._settings, action_size = settings, task.spaces.action_size
        step_bytes = 4 * (2 * (task.spaces.vector_size + action_size) + 4)
        capacity = min(_MAX_REPLAY_STEPS, _MAX_REPLAY_BYTES // step_bytes)
        temperature = _SKILLED_TEMPERATURE if settings.has_initial_skill else _INITIAL_TEMPERATURE
        self._algorithm = SAC(
            SacPolicy,
            None,  # type: ignore[arg-type]
            learning_rate=_TEMPERATURE_RATE,
            buffer_size=capacity if trainable else 1,
            tau=settings.target_rate,
            replay_buffer_class=RelabeledReplayBuffer,
            replay_buffer_kwargs={
                "encoded_action_size": action_size,
                "n_steps": settings.return_steps,
                "gamma": settings.gamma,
            },
            ent_coef=f"auto_{temperature}" if trainable else 1.0,
            target_entropy=0.0,  # each job is given its own
            policy_kwargs={
                **choose_architecture(task.spaces, settings.width),
                "normalizes_critics": settings.critic_norm,
                "optimizer_class": get_optimizer_class(trainable),
                "optimizer_kwargs": {"fused": True, "betas": (0.9, 0.99)},
            },
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        set_up_algorithm(self._algorithm, task.spaces, settings.envs)
        self._policy = cast(SacPolicy, self._algorithm.policy)
        self._replay_buffer = cast(RelabeledReplayBuffer, self._algorithm.replay_buffer)
        self._temperature = nn.Module()  # makes a bare tensor part of the checkpoint
        self._temperature.register_buffer("log_value", self._algorithm.log_ent_coef)
        self._min_replay_steps = min(settings.first_steps, capacity // 2)
        self._behavior_actor = self._policy.make_actor()
        self._behavior = sac.GaussianActor(self._behavior_actor)
        self._anchor = copy.deepcopy(self._behavior_actor) if settings.has_initial_skill else None
        self._updater = sac.SacUpdater(self._algorithm)
        self._action_shape = settings.envs, action_size
        self._warmup_noise = make_warmup_noise(*self._action_shape)
        self._pending_actions: list[Array] = []  # in [-1, 1]
        self._executor = ThreadPoolExecutor(1, "sac", _configure_thread)
        self._job: Future[dict[str, float]] | None = None
        self._metrics: dict[str, float] = {}
        self._is_trained: bool | None = None
        self._update_count = 0  # including those before a resume or a branch
        self._update_credit, self._has_second_core = 0.0, settings.core_count > 1

    @property
    def policy(self) -> SacPolicy:
        self._wait_for_job()
        return self._policy

    @property
    def parts(self) -> Parts:
        return {
            "policy": self.policy,
            "actor_optimiser": self._policy.actor.optimizer,
            "critic_optimiser": self._policy.critic.optimizer,
            "temperature": self._temperature,
            "temperature_optimiser": cast(torch.optim.Adam, self._algorithm.ent_coef_optimizer),
            **({"anchor": self._anchor} if self._anchor else {}),
        }

    def anchor_policy(self) -> None:
        assert self._anchor
        self._anchor.load_state_dict(self._policy.actor.state_dict())

    def observe_demonstrations(self, demonstrations: Transitions) -> None:
        rollout = demonstrations.split_among_envs(self._settings.envs)
        spaces, size = self._policy.spaces, rollout.terminated.size
        actions = spaces.to_agent_actions(spaces.decode_actions(rollout.actions))
        rewards = np.zeros_like(rollout.true_rewards)  # until the first update relabels them
        self._replay_buffer.add_rollout(rollout, self._policy.scale_action(actions), rewards)
        capacity = self._replay_buffer.dones.size
        self._min_replay_steps = min(self._min_replay_steps + size, capacity // 2)

    @torch.no_grad()
    def act(self, observations: Array) -> Array:
        if self._is_trained is None:  # a checkpoint has been loaded by now, if there is one
            states = self._policy.critic.optimizer.state.values()
            self._update_count = max((int(state["step"]) for state in states), default=0)
            self._is_trained = self._update_count > 0 or self._anchor is not None
            self._behavior_actor.load_state_dict(self._policy.actor.state_dict())
        if self._is_trained:
            actor, device = self._behavior_actor, self._algorithm.device
            features = actor.features_extractor(torch.from_numpy(observations).to(device))
            noise = torch.randn(self._action_shape, device=device)
            actions = self._behavior.sample_actions(features, noise)
        else:
            actions = self._warmup_noise.sample().tanh()
        self._pending_actions.append(actions.cpu().numpy())
        return self._policy.bound_action(self._pending_actions[-1])

    def observe_warmup(self, rollout: Transitions) -> None:
        self._add_rollout(rollout, np.zeros_like(rollout.true_rewards))

    def update(
        self,
        rollout: Transitions,
        rewards: Array,
        relabel: Callable[[Transitions], Array] | None,
        progress: float,
        exploration: float = 0,
    ) -> dict[str, float]:
        """Start the rollout's gradient steps, and return the metrics of the previous rollout's."""
        settings, buffer = self._settings, self._replay_buffer
        self._add_rollout(rollout, rewards)
        if relabel:
            buffer.relabel(relabel)
        # Checkpoints omit the buffer, and training on a nearly empty one degrades the policy.
        if buffer.size() * settings.envs < self._min_replay_steps:
            return {}
        rate = settings.learning_rate * min(1, 1 - (1 - _FINAL_RATE_SHARE) * (2 * progress - 1))
        entropy = min(settings.target_entropy + settings.extra_entropy * exploration, _MAX_ENTROPY)
        anchor_factor = _INITIAL_ANCHOR_FACTOR * 0.5 ** (
            self._update_count / _ANCHOR_HALVING_UPDATES
        )
        anchor_weight = settings.reward_spread * (settings.anchor + anchor_factor)
        schedule = sac.Schedule(rate, self._action_shape[1] * entropy, anchor_weight)
        while self._update_credit >= 1:
            count = min(int(self._update_credit), max(1, _CHUNK_ROWS // settings.minibatch))
            self._update_credit -= count
            self._update_count += count
            self._start_job(self._sample_batches(count), schedule)
        return self._metrics

    def _add_rollout(self, rollout: Transitions, rewards: Array) -> None:
        self._replay_buffer.add_rollout(rollout, np.stack(self._pending_actions), rewards)
        self._pending_actions.clear()
        self._update_credit += self._settings.updates_per_step * rewards.size
        self._policy.update_statistics(rollout.observations)

    def _sample_batches(self, count: int) -> list[sac.Batch]:
        size, encode = self._settings.minibatch, self._policy.actor.features_extractor
        rows = self._replay_buffer.sample_with_recency(count * size, self._settings.recent_share)
        assert rows.discounts is not None
        columns = [
            encode(rows.observations),
            rows.actions,
            rows.rewards,
            rows.discounts * (1 - rows.dones),
            encode(rows.next_observations),
            torch.randn_like(rows.actions),
            torch.randn_like(rows.actions),
        ]
        if self._anchor:
            with torch.no_grad():
                columns.append(self._anchor.forward(rows.observations, deterministic=True))
        return [*map(sac.Batch, *(column.split(size) for column in columns))]

    def _start_job(self, batches: list[sac.Batch], schedule: sac.Schedule) -> None:
        if self._job:
            self._metrics, self._is_trained = self._job.result(), True
            self._behavior_actor.load_state_dict(self._policy.actor.state_dict())
        self._job = self._executor.submit(self._updater.train_networks, batches, schedule)
        if not self._has_second_core:
            self._wait_for_job()

    def _wait_for_job(self) -> None:
        if self._job:
            self._job.result()


def _configure_thread() -> None:
    """Both settings belong to a thread: see `configure_torch`."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
