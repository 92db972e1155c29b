"""SAC's gradient step. Unlike stable-baselines3's, it draws nothing, so any thread may run it."""

import math
from collections import defaultdict
from typing import NamedTuple

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN, Actor
from torch import Tensor

from rlhf.agent.backpropagation import Dense, Mlp

_ACTOR_INTERVAL = 2
_EPSILON = 1e-6  # keeps the log density of a saturated action finite
_LOG_NORMAL_CONSTANT = math.log(2 * math.pi) / 2


class Batch(NamedTuple):
    """Every tensor is (rows, ...). Features are normalized observations."""

    features: Tensor
    actions: Tensor
    returns: Tensor  # discounted over the steps that lead to `next_features`
    discounts: Tensor  # of the value of `next_features`; 0 after a termination
    next_features: Tensor
    noise: Tensor  # standard normal, so that a step depends on no random generator
    next_noise: Tensor
    anchor_actions: Tensor | None = None  # those of the policy that the run started from


class Schedule(NamedTuple):
    """The values that change over a run."""

    learning_rate: float
    target_entropy: float
    anchor_weight: float = 0  # on the mean squared distance from `anchor_actions`


class GaussianActor:
    """The passes of an actor, whose actions are a squashed Gaussian. Use it under `no_grad`."""

    def __init__(self, actor: Actor) -> None:
        self._trunk, self._heads = Mlp(actor.latent_pi), (Dense(actor.mu), Dense(actor.log_std))

    def sample_actions(self, features: Tensor, noise: Tensor) -> Tensor:
        """Return (rows, actions) in [-1, 1], for standard normal noise."""
        hidden = self._trunk.forward(features)
        mean, self._unclamped_log_std = (head.forward(hidden) for head in self._heads)
        self._noise, self._log_std = noise, self._unclamped_log_std.clamp(LOG_STD_MIN, LOG_STD_MAX)
        self._deviations = self._log_std.exp().mul_(noise)
        self._actions = (mean + self._deviations).tanh_()
        return self._actions

    def compute_log_probs(self) -> Tensor:
        """Return the (rows, 1) log densities of the last actions."""
        terms = (1 + _EPSILON - self._actions.square()).log_().add_(self._log_std)
        terms.addcmul_(self._noise, self._noise, value=0.5).add_(_LOG_NORMAL_CONSTANT)
        return terms.sum(1, keepdim=True).neg_()

    def backward(self, action_gradient: Tensor, log_prob_gradient: float) -> None:
        """Set the parameters' gradients, from those of the last actions and log densities."""
        slopes = 1 - self._actions.square()
        mean_gradient = slopes * action_gradient.addcdiv(
            self._actions, slopes + _EPSILON, value=2 * log_prob_gradient
        )
        log_std_gradient = mean_gradient * self._deviations - log_prob_gradient
        log_std_gradient *= self._log_std == self._unclamped_log_std
        first, second = (
            head.compute_input_gradient(head.backward(gradient))
            for head, gradient in zip(self._heads, (mean_gradient, log_std_gradient), strict=True)
        )
        self._trunk.backward(first.add_(second))


class SacUpdater:
    def __init__(self, algorithm: SAC) -> None:
        self._algorithm, self._actor = algorithm, GaussianActor(algorithm.actor)
        self._critics = [*map(Mlp, algorithm.critic.q_networks)]
        self._targets = [*map(Mlp, algorithm.critic_target.q_networks)]
        self._critic_parameters: list[Tensor] = [*algorithm.critic.parameters()]
        self._target_parameters: list[Tensor] = [*algorithm.critic_target.parameters()]

    @torch.no_grad()
    def train_networks(self, batches: list[Batch], schedule: Schedule) -> dict[str, float]:
        """Update the critics on every batch, and the actor on every other. Return metrics."""
        algorithm = self._algorithm
        for optimizer in algorithm.actor.optimizer, algorithm.critic.optimizer:
            update_learning_rate(optimizer, schedule.learning_rate)
        assert algorithm.ent_coef_optimizer
        losses: dict[str, list[Tensor]] = defaultdict(list)
        for batch in batches:
            losses["agent_critic_loss"].append(self.compute_critic_gradients(batch))
            algorithm.critic.optimizer.step()
            torch._foreach_lerp_(self._target_parameters, self._critic_parameters, algorithm.tau)
            if algorithm._n_updates % _ACTOR_INTERVAL == 0:
                loss = self.compute_actor_gradients(
                    batch, schedule.target_entropy, schedule.anchor_weight
                )
                losses["agent_actor_loss"].append(loss)
                algorithm.actor.optimizer.step()
                algorithm.ent_coef_optimizer.step()
            algorithm._n_updates += 1
        return {name: float(torch.stack(values).mean()) for name, values in losses.items()} | {
            "agent_ent_coef": self._get_temperature(),
            "agent_learning_rate": schedule.learning_rate,
            "agent_n_updates": algorithm._n_updates,
        }

    def compute_critic_gradients(self, batch: Batch) -> Tensor:
        """Set the critics' gradients, and return their mean squared error."""
        actions = self._actor.sample_actions(batch.next_features, batch.next_noise)
        values = torch.minimum(*_compute_q_values(self._targets, batch.next_features, actions))
        values.sub_(self._actor.compute_log_probs(), alpha=self._get_temperature())
        targets = batch.returns.addcmul(batch.discounts, values)
        errors = torch.stack(_compute_q_values(self._critics, batch.features, batch.actions))
        errors -= targets
        for critic, gradient in zip(self._critics, errors * (2 / errors.numel()), strict=True):
            critic.backward(gradient)
        return errors.square().mean()

    def compute_actor_gradients(
        self, batch: Batch, target_entropy: float, anchor_weight: float = 0
    ) -> Tensor:
        """Set the gradients of the actor and the temperature, and return the actor's loss."""
        temperature, (row_count, feature_count) = self._get_temperature(), batch.features.shape
        actions = self._actor.sample_actions(batch.features, batch.noise)
        log_prob = self._actor.compute_log_probs().mean(0)
        first, second = _compute_q_values(self._critics, batch.features, actions)
        is_first_lower = first < second
        gradients = [
            critic.layers[0].compute_input_gradient(
                critic.backward(is_lower * (-1 / row_count), sets_gradients=False), feature_count
            )
            for critic, is_lower in zip(
                self._critics, (is_first_lower, ~is_first_lower), strict=True
            )
        ]
        gradient = torch.add(*gradients)
        if batch.anchor_actions is not None:
            gradient.add_(actions - batch.anchor_actions, alpha=2 * anchor_weight / actions.numel())
        self._actor.backward(gradient, temperature / row_count)
        self._get_log_temperature().grad = -(log_prob + target_entropy)
        return temperature * log_prob - torch.minimum(first, second).mean()

    def _get_log_temperature(self) -> Tensor:
        assert self._algorithm.log_ent_coef is not None
        return self._algorithm.log_ent_coef

    def _get_temperature(self) -> float:
        return math.exp(self._get_log_temperature().item())


def _compute_q_values(critics: list[Mlp], features: Tensor, actions: Tensor) -> list[Tensor]:
    inputs = torch.cat([features, actions], dim=1)
    return [critic.forward(inputs) for critic in critics]
