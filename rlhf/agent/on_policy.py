"""PPO, A2C and TRPO. The rollout buffer is filled here, so that rewards come in one batch."""

import copy
import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from gymnasium.spaces import Box
from sb3_contrib import TRPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from rlhf.agent.algorithm import get_optimizer_class, set_up_algorithm
from rlhf.agent.encoders import choose_architecture
from rlhf.agent.exploration import CorrelatedNoise
from rlhf.agent.policy import ActorCriticPolicy, MaskedActorCriticPolicy, NumpyTanh, append_masks
from rlhf.core.settings import Settings
from rlhf.core.transitions import Array, Transitions
from rlhf.envs.base import Task
from rlhf.networks.serialization import Parts

_MIN_ADVANTAGE_STD = 0.05  # in standard deviations of the reward
# For a policy that starts with a skill, which advantages from an untrained critic would undo.
_CRITIC_ONLY_ROLLOUTS, _CRITIC_ONLY_EPOCHS = 6, 20
_DISCRETE_ANCHOR_SCALE = 0.1  # since any change of choice is a large KL divergence

_ALGORITHMS: dict[str, Callable[[Settings, dict[str, Any]], OnPolicyAlgorithm]] = {
    "ppo": lambda s, common: PPO(
        **common,
        batch_size=s.minibatch,
        n_epochs=s.epochs,
        ent_coef=s.entropy,
        clip_range=s.ppo_clip,
    ),
    "a2c": lambda s, common: A2C(**common, ent_coef=s.entropy, normalize_advantage=True),
    "trpo": lambda s, common: TRPO(**common, batch_size=s.minibatch, n_critic_updates=s.epochs),
}


class OnPolicyAgent:
    def __init__(
        self,
        task: Task,
        settings: Settings,
        seed: int | None,
        device: torch.device,
        trainable: bool,
    ) -> None:
        self._device, self._noise_memory, self._progress = device, settings.noise_memory, 0.0
        # Once advantages are flat, as when a pole never falls, normalizing them amplifies noise.
        self._min_advantage_std = (
            task.skips_flat_updates * _MIN_ADVANTAGE_STD * settings.reward_spread
        )
        common = {
            "policy": MaskedActorCriticPolicy if task.spaces.mask_size else ActorCriticPolicy,
            "env": None,
            "learning_rate": lambda _: settings.learning_rate * (1 - self._progress),
            "n_steps": settings.rollout_steps,
            "gamma": settings.gamma,
            "gae_lambda": settings.gae_lambda,
            "seed": seed,
            "device": device,
            "policy_kwargs": {
                **choose_architecture(task.spaces, settings.width),
                "activation_fn": NumpyTanh,
                "log_std_init": settings.log_std,
                "optimizer_class": get_optimizer_class(trainable),
                "optimizer_kwargs": {"eps": 1e-5, "fused": True},
            },
            "_init_setup_model": False,
        }
        self.algorithm = _ALGORITHMS[settings.algo](settings, common)
        set_up_algorithm(self.algorithm, task.spaces, settings.envs)
        self.policy = cast(ActorCriticPolicy, self.algorithm.policy)
        noise_shape = settings.envs, task.spaces.action_size
        self._noise = CorrelatedNoise(settings.noise_memory, noise_shape)
        self._pending: list[tuple[torch.Tensor, Array]] = []  # features and unclipped actions
        self._pending_masks: list[Array] = []
        has_anchor = trainable and settings.has_initial_skill
        self._anchor = copy.deepcopy(self.policy) if has_anchor else None
        is_continuous = isinstance(self.policy.action_space, Box)
        scale = 1 / task.spaces.action_size if is_continuous else _DISCRETE_ANCHOR_SCALE
        self._anchor_weight = settings.anchor * settings.reward_spread * scale
        batch_count = math.ceil(settings.envs * settings.rollout_steps / settings.minibatch)
        self._critic_only_updates = _CRITIC_ONLY_ROLLOUTS * _CRITIC_ONLY_EPOCHS * batch_count
        self._minibatch = settings.minibatch

    @property
    def parts(self) -> Parts:
        anchor = {"anchor": self._anchor} if self._anchor else {}
        return {"policy": self.policy, "policy_optimiser": self.policy.optimizer, **anchor}

    def anchor_policy(self) -> None:
        assert self._anchor
        self._anchor.load_state_dict(self.policy.state_dict())

    def observe_demonstrations(self, demonstrations: Transitions) -> None:
        """It learns only from its own rollouts."""

    def act(self, observations: Array, masks: Array | None = None) -> Array:
        if masks is not None:
            observations = append_masks(observations, masks)
            self._pending_masks.append(masks)
        features = self.policy.extract_features(self._to_tensor(observations))
        actions = self._sample_actions(features).cpu().numpy()
        self._pending.append((features, actions))
        return self.policy.bound_action(actions)

    def observe_warmup(self, rollout: Transitions) -> None:
        self._pending.clear()
        self._pending_masks.clear()
        if self.policy.features_extractor.learns_from_warmup:
            self.policy.update_statistics(rollout.observations)

    def update(
        self,
        rollout: Transitions,
        rewards: Array,
        relabel: object,
        progress: float,
        exploration: float = 0,
    ) -> dict[str, float]:
        self._progress = progress
        self._fill_buffer(rollout, rewards)
        if self._anchor and self._count_critic_updates() < self._critic_only_updates:
            self._train_critic()
        elif self.algorithm.rollout_buffer.advantages.std() >= self._min_advantage_std:
            self.algorithm.train()
        # Only now, so that the update normalized them as the acting policy did.
        self.policy.update_statistics(rollout.observations)
        logged = self.algorithm.logger.name_to_value
        return {name.replace("train/", "agent_"): float(value) for name, value in logged.items()}

    def _count_critic_updates(self) -> int:
        """From the optimizer's state, so that it includes those before a resume or a branch."""
        return int(self.policy.optimizer.state.get(self.policy.value_net.weight, {}).get("step", 0))

    def _train_critic(self) -> None:
        policy = self.policy
        for _ in range(_CRITIC_ONLY_EPOCHS):
            for batch in self.algorithm.rollout_buffer.get(self._minibatch):
                with torch.no_grad():  # the actor shares the encoder
                    features = policy.extract_features(batch.observations)
                policy.optimizer.zero_grad()
                (policy.compute_values(features) - batch.returns).square().mean().backward()
                policy.optimizer.step()

    @torch.no_grad()
    def _fill_buffer(self, rollout: Transitions, rewards: Array) -> None:
        feature_rows, action_rows = zip(*self._pending, strict=True)
        self._pending.clear()
        features, actions = torch.cat(feature_rows), np.concatenate(action_rows)
        log_probs = self.policy.compute_distribution(features).log_prob(self._to_tensor(actions))
        buffer = self.algorithm.rollout_buffer
        buffer.reset()
        buffer.observations = rollout.observations
        if self._pending_masks:
            buffer.observations = append_masks(rollout.observations, np.stack(self._pending_masks))
            self._pending_masks.clear()
        buffer.actions[:] = actions.reshape(buffer.actions.shape)
        buffer.values[:] = self.policy.compute_values(features).view(rewards.shape).cpu().numpy()
        buffer.log_probs[:] = log_probs.view(rewards.shape).cpu().numpy()
        buffer.episode_starts[1:] = rollout.done[:-1]
        buffer.rewards[:] = rewards
        if self._anchor:  # a KL penalty, as in Ziegler et al. (2019)
            distribution = self._anchor.get_distribution(
                self._to_tensor(buffer.observations).flatten(0, 1)
            )
            log_ratios = log_probs - distribution.log_prob(self._to_tensor(actions))
            buffer.rewards -= self._anchor_weight * log_ratios.view(rewards.shape).cpu().numpy()
        if (bootstrapped := rollout.truncated & ~rollout.terminated).any():
            values = self.policy.predict_values(
                self._to_tensor(rollout.next_observations[bootstrapped])
            )
            buffer.rewards[bootstrapped] += self.algorithm.gamma * values.flatten().cpu().numpy()
        buffer.full = True
        last_values = self.policy.predict_values(self._to_tensor(rollout.next_observations[-1]))
        buffer.compute_returns_and_advantage(last_values, rollout.done[-1])
        if (padding := rollout.absorbing).any():  # its action had no effect
            buffer.advantages[padding], buffer.returns[padding] = 0, buffer.values[padding]

    def _sample_actions(self, features: torch.Tensor) -> torch.Tensor:
        """With `noise_memory`, half the variance is autocorrelated."""
        distribution = self.policy.compute_distribution(features)
        normal = distribution.distribution
        if not (self._noise_memory and isinstance(normal, torch.distributions.Normal)):
            return distribution.sample()
        noise = self._noise.sample().to(self._device) + torch.randn_like(normal.mean)
        return torch.as_tensor(normal.mean + normal.stddev * noise / 2**0.5)

    def _to_tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)
