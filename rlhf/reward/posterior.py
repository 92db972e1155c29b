"""Sampling the additive reward's posterior, by Langevin dynamics with one chain per member."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlhf.reward import rater_model
from rlhf.reward.networks.additive import AdditiveEnsemble
from rlhf.reward.trainer import RewardTrainer, ScoredBatch

TEMPERATURE = 0.6  # below 1, since the mean of a few exact samples is noisy
_MOMENTUM_DECAY, _MASS_DECAY = 0.9, 0.95
_QUANTILE_STEPS = 8192
# Of the basis. The noise of minibatches slows the chains, so the default labels fit in one batch.
_MAX_BATCH_VALUES, _MAX_CACHED_VALUES = 2**24, 2**27
_MIN_BATCH_PAIRS = 24  # fewer give a noisy spread


class LangevinDynamics(torch.optim.Optimizer):
    """Underdamped, with each parameter's mean squared gradient as its mass.

    The state has Adam's keys, which are what a checkpoint holds: `exp_avg` is the momentum.
    """

    def __init__(self, parameters: Any, step_size: float, generator: torch.Generator) -> None:
        super().__init__(parameters, {})
        self._step_size, self._generator = step_size, generator

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        noise_std = math.sqrt(TEMPERATURE * (1 - _MOMENTUM_DECAY**2))
        for parameter in self.param_groups[0]["params"]:
            if not (state := self.state[parameter]):
                state.update({k: torch.zeros_like(parameter) for k in ("exp_avg", "exp_avg_sq")})
                state["step"] = torch.zeros(())
            state["step"] += 1
            squares = state["exp_avg_sq"].lerp_(parameter.grad.square(), 1 - _MASS_DECAY)
            # The 1 is the prior's curvature.
            masses = 1 + squares / (1 - _MASS_DECAY ** float(state["step"]))
            step_sizes = self._step_size * masses.rsqrt_()
            noise = torch.randn(parameter.shape, generator=self._generator).to(parameter.device)
            momentum = state["exp_avg"].mul_(_MOMENTUM_DECAY).add_(noise, alpha=noise_std)
            parameter.addcmul_(momentum.addcmul_(parameter.grad, step_sizes, value=-1), step_sizes)


class PosteriorSampler(RewardTrainer):
    """Its likelihood is that of `rater_model`, so every batch has its labels in order."""

    ensemble: AdditiveEnsemble

    def predict_preferences(self, scores: Tensor) -> Tensor:
        return super().predict_preferences(
            self.ensemble.sensitivity.cpu()[:, None, None, None] * scores
        )

    def _make_optimizer(self) -> torch.optim.Optimizer:
        return LangevinDynamics(self.ensemble.parameters(), self.options.fit_rate, self._generator)

    def _compute_margins(self, scores: Tensor) -> Tensor:
        returns = scores.mean(-1)
        sensitivities = rater_model.compute_sensitivities(returns, self.ensemble.rater.cpu())
        return sensitivities * (returns[..., 0] - returns[..., 1])

    def _compute_losses(self, margins: Tensor, targets: Tensor, errors: Tensor) -> Tensor:
        if self.options.reward_loss != "cross-entropy":
            return super()._compute_losses(margins, targets, errors)
        parameters = self.ensemble.rater.cpu()
        return rater_model.compute_answer_losses(margins, parameters, targets, errors)

    @torch.no_grad()
    def _finish_fit(self) -> None:
        """Scale scores so that `compute_margin` gives the log odds at the lowest sensitivity."""
        ensemble = self.ensemble
        scores = self._score_pairs(torch.arange(len(self.pairs)))
        unit_margin = scores.shape[-1] ** (1 - self.options.length_power)
        sensitivities = rater_model.compute_sensitivities(scores.mean(-1), ensemble.rater.cpu())
        ensemble.amplitude.copy_(sensitivities.amin(1) / unit_margin)
        ensemble.sensitivity.copy_(sensitivities[:, -1] / sensitivities.amin(1))

    def _evaluate_fit(self, *arguments: Any) -> dict[str, float]:
        metrics = super()._evaluate_fit(*arguments)
        del metrics["l2"]  # the prior replaces that penalty
        return metrics

    def _score_batches(self, weights: Tensor) -> Iterator[ScoredBatch]:
        """Cycle through fixed batches, so that each one's basis is computed once per fit."""
        ensemble, label_count = self.ensemble, weights.shape[1]
        ensemble.amplitude.fill_(1)  # `score_basis` lacks it, and so must a prior reward's term
        ensemble.set_knots(self.sample_inputs(_QUANTILE_STEPS, np.random.default_rng(0)))
        pair_size = ensemble.compute_basis(self.pairs[0]).numel()
        max_size = max(_MIN_BATCH_PAIRS, _MAX_BATCH_VALUES // pair_size)
        batch_size = min(self.options.fit_batch, max_size)
        order = torch.randperm(label_count, generator=self._generator)
        batches = [x.sort().values for x in order.tensor_split(math.ceil(label_count / batch_size))]

        @lru_cache(None if label_count * pair_size <= _MAX_CACHED_VALUES else 1)
        def compute_basis(batch_index: int) -> Tensor:
            return ensemble.compute_basis(self._gather_pairs(batches[batch_index]))

        for batch_index, indices in cycle(enumerate(batches)):
            scores = ensemble.score_basis(compute_basis(batch_index))
            # A loss is a mean over the batch, and the likelihood a sum over all labels.
            yield ScoredBatch(
                indices[None],
                label_count * weights[:, indices],
                scores.view(ensemble.member_count, len(indices), 2, -1),
            )
