"""Fitting the reward ensemble to labels. It needs neither a simulator nor a database."""

import math
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlhf.core.answer import Label
from rlhf.core.errors import UserError
from rlhf.core.provenance import NO_LABELS, LabelSet, identify_labels
from rlhf.core.transitions import Transitions
from rlhf.core.user_code import wrap_user_errors
from rlhf.networks.serialization import Parts
from rlhf.reward import preference
from rlhf.reward.losses import RewardLoss, compute_cross_entropy
from rlhf.reward.networks.ensemble import RewardEnsemble

# Pairs on which an expensive ensemble's losses are measured: as metrics, or to adapt its penalty.
_METRIC_PAIRS, _ADAPTATION_PAIRS = 48, 256
_BASELINE_PAIRS = 8
_SAMPLED_STEPS_PER_PAIR = 16

ClipLoader = Callable[[int], Transitions]


class FitOptions(NamedTuple):
    """The settings of these names."""

    seed: int
    fit_updates: int
    first_fit: int
    fit_batch: int
    fit_rate: float
    resample: str
    adaptive_l2: bool
    length_power: float
    rater_error: float
    reward_loss: str
    reward_network: str


class ScoredBatch(NamedTuple):
    indices: Tensor  # (members or 1, batch), of labels
    weights: Tensor  # of each member's loss on each
    scores: Tensor  # (members, batch, 2, steps)


class RewardTrainer:
    def __init__(
        self,
        build_ensemble: Callable[[torch.Generator], RewardEnsemble],
        loss: RewardLoss,
        options: FitOptions,
        generator: torch.Generator,
    ) -> None:
        self._build_ensemble, self._loss = build_ensemble, loss
        self.options, self._generator = options, generator
        self.reset()

    def reset(self) -> None:
        """Start a new ensemble, which owes nothing to any label."""
        self.ensemble = self._build_ensemble(self._generator)
        self._optimizer = self._make_optimizer()
        self.label_set = NO_LABELS  # that the weights and input statistics were fitted to
        self.pairs: Sequence[Any] = []  # of the last fit, packed
        self.baseline = 0.0  # the mean score of the first labeled steps; labels fix no zero
        self.held_out_margins: dict[int, float] = {}  # by pair number
        self._cache: dict[int, tuple[Any, list[int]]] = {}  # packed pair and weights, by number
        self._prior_cache: dict[int, Tensor] = {}  # (2, steps) prior rewards, by number
        self._prior_rewards = torch.empty(0)  # of `pairs`
        self._correction_baselines = torch.empty(0)  # each member's, on the steps of `baseline`

    @property
    def parts(self) -> Parts:
        return {"ensemble": self.ensemble, "ensemble_optimiser": self._optimizer}

    @property
    def is_fitted(self) -> bool:
        return bool(self._optimizer.state)

    def continue_from(self, label_set: LabelSet) -> None:
        """Call after restoring `parts`, with the labels that they were fitted to."""
        if self.is_fitted:
            self.label_set = label_set

    def fit(
        self,
        labels: Sequence[Label],
        load_clip: ClipLoader,
        error_rates: Mapping[int, float] = {},
        missed_fits: int = 0,
    ) -> dict[str, float]:
        """Continue from the present weights on all the labels, and return metrics.

        `error_rates` are by rater id. A first fit late in a run makes up for `missed_fits`.
        """
        options = self.options
        self.pairs, weights = self._load_pairs(labels, load_clip)
        targets = torch.tensor([label.preference for label in labels], dtype=torch.float32)
        errors = torch.tensor([error_rates.get(x.rater_id, options.rater_error) for x in labels])
        fit_count = 1 if self.is_fitted else options.first_fit + missed_fits
        self.ensemble.train()
        try:
            for batch in islice(self._score_batches(weights), options.fit_updates * fit_count):
                self._take_gradient_step(batch, targets, errors)
        except UserError:
            self.reset()  # a checkpoint must not pass half a fit off as a whole one
            raise
        self.ensemble.eval()
        if options.fit_updates:
            self.label_set = identify_labels(labels)
            self._finish_fit()
        first_indices = torch.arange(len(labels))[:_BASELINE_PAIRS]
        corrections = self.ensemble.score_inputs(self._gather_pairs(first_indices))
        self._correction_baselines = corrections.flatten(1).mean(1, keepdim=True)
        self.baseline = float(self._add_prior(corrections, first_indices[None]).detach().mean())
        return self._evaluate_fit(labels, targets, errors, weights)

    def predict_preferences(self, scores: Tensor) -> Tensor:
        """(members, pairs, 2, steps) scores -> probabilities that each first clip is preferred."""
        margins = preference.compute_margin(scores, self.options.length_power)
        return preference.compute_probability(margins, self.options.rater_error)

    def sample_inputs(self, count: int, random: np.random.Generator) -> Tensor:
        """Return (up to count, step) inputs, from the pairs of the last fit."""
        return self._sample_steps(count, random)[0]

    @torch.no_grad()
    def sample_scores(self, count: int, random: np.random.Generator) -> Tensor:
        """Return the (members, up to count) scores of steps from the pairs of the last fit."""
        inputs, pair_indices, step_indices = self._sample_steps(count, random)
        scores = self.ensemble.score_inputs(inputs)
        if not self.ensemble.prior:
            return scores
        rewards = self._prior_rewards[pair_indices].flatten()[step_indices]
        return scores + self.ensemble.score_prior(rewards[None])

    @torch.no_grad()
    def measure_parts(self, transitions: Transitions, scores: Tensor) -> dict[str, float]:
        """Return the mean prior reward and correction of scored steps, in the prior's units."""
        if not (self.ensemble.prior and self.pairs):
            return {}
        rewards = self.ensemble.prior.compute_rewards(transitions).flatten()
        corrections = scores - self.ensemble.score_prior(rewards[None]) - self._correction_baselines
        correction = corrections.mean(0) / self.ensemble.get_prior_slopes().mean()
        share = correction.std() / (correction.std() + rewards.std() + 1e-12)
        return {
            "prior_reward": float(rewards.mean()),
            "correction": float(correction.mean()),
            "correction_share": float(share),
        }

    def _sample_steps(
        self, count: int, random: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return inputs, the indices of the sampled pairs, and those of the steps within them."""
        pair_count = count // _SAMPLED_STEPS_PER_PAIR
        pair_indices = torch.from_numpy(random.permutation(len(self.pairs))[:pair_count])
        steps = self._gather_pairs(pair_indices).flatten(0, 2)
        step_indices = torch.from_numpy(random.permutation(len(steps))[:count])
        return steps[step_indices], pair_indices, step_indices

    @torch.no_grad()
    def _score_pairs(self, indices: Tensor) -> Tensor:
        """(pairs,) label indices -> (members, pairs, 2, steps)."""
        scores = self.ensemble.score_inputs(self._gather_pairs(indices))
        return self._add_prior(scores, indices[None])

    def _add_prior(self, scores: Tensor, indices: Tensor) -> Tensor:
        """`indices` are (members or 1, pairs), of the labels that `scores` belong to."""
        if not self.ensemble.prior:
            return scores
        return scores + self.ensemble.score_prior(self._prior_rewards[indices])

    def _make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.ensemble.parameters(), self.options.fit_rate, fused=True)

    def _finish_fit(self) -> None:
        """Called after the last gradient step."""

    def _load_pairs(
        self, labels: Sequence[Label], load_clip: ClipLoader
    ) -> tuple[Sequence[Any], Tensor]:
        """Return each label's packed pair, and (members, labels) resample weights."""
        options, ensemble = self.options, self.ensemble
        for index, label in enumerate(labels):
            if (number := label.pair_number) not in self._cache:
                clips = [*map(load_clip, (label.first_clip_id, label.second_clip_id))]
                pair = torch.stack([ensemble.make_inputs(clip) for clip in clips])
                if prior := ensemble.prior:
                    self._prior_cache[number] = torch.stack([*map(prior.compute_rewards, clips)])
                # Not for a frozen reward, nor for labels that restored statistics already cover.
                if options.fit_updates and index >= self.label_set.size:
                    ensemble.normalizer.update_statistics(pair)
                    if prior:
                        prior.normalizer.update_statistics(self._prior_cache[number][..., None])
                weights = preference.draw_resample_weights(
                    options.resample, options.seed, number, ensemble.member_count
                )
                self._cache[number] = ensemble.pack_pair(pair), weights
        if ensemble.prior:
            self._prior_rewards = torch.stack([self._prior_cache[x.pair_number] for x in labels])
        pairs, counts = zip(*(self._cache[label.pair_number] for label in labels), strict=True)
        return pairs, torch.tensor(counts, dtype=torch.float32).T

    def _take_gradient_step(self, batch: ScoredBatch, targets: Tensor, errors: Tensor) -> None:
        indices, batch_weights, scores = batch
        margins = self._compute_margins(self._add_prior(scores.cpu(), indices))
        losses = self._compute_losses(margins, targets[indices].expand_as(margins), errors[indices])
        self._optimizer.zero_grad()
        names = f"{self.options.reward_network} under the loss {self.options.reward_loss}"
        with wrap_user_errors(f"The gradient of the reward network {names}"):
            (
                (losses * batch_weights).mean(1).sum() + self.ensemble.compute_penalty().cpu()
            ).backward()
        gradients = [
            p.grad for p in self._optimizer.param_groups[0]["params"] if p.grad is not None
        ]
        if not math.isfinite(norm := float(torch.nn.utils.get_total_norm(gradients, foreach=True))):
            raise UserError(f"The gradient of the reward network {names} is {norm}.")
        self._optimizer.step()

    def _compute_margins(self, scores: Tensor) -> Tensor:
        """(members, labels, 2, steps) scores -> (members, labels) log odds."""
        return preference.compute_margin(scores, self.options.length_power)

    def _compute_losses(self, margins: Tensor, targets: Tensor, errors: Tensor) -> Tensor:
        probabilities = preference.compute_probability(margins, errors)
        description = f"The reward loss {self.options.reward_loss}"
        with wrap_user_errors(description):
            losses = self._loss(probabilities, targets)
        if not (isinstance(losses, Tensor) and losses.requires_grad):
            raise UserError(
                f"{description} returned {reprlib.repr(losses)}, which has no gradient."
            )
        if losses.shape != targets.shape:
            raise UserError(
                f"{description} returned shape {tuple(losses.shape)}. It must return one loss per "
                f"member and pair, {tuple(targets.shape)}."
            )
        if not (finite := losses.isfinite()).all():
            raise UserError(f"{description} returned {losses[~finite][0].item()}.")
        return losses

    def _score_batches(self, weights: Tensor) -> Iterator[ScoredBatch]:
        """Yield batches without end, each scored with the parameters as they then are."""
        while True:
            indices, batch_weights = self._sample_batch(weights)
            scores = self.ensemble.forward(self._gather_pairs(indices))
            yield ScoredBatch(indices, batch_weights, scores)

    def _sample_batch(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return (members or 1, batch) label indices, and their weights for each member."""
        size, generator = self.options.fit_batch, self._generator
        if self.ensemble.is_expensive:
            indices = torch.randint(weights.shape[1], (1, size), generator=generator)
            return indices, weights[:, indices[0]]
        # With very few labels a member's resample can be empty: it then learns nothing.
        has_pairs = weights.sum(1, keepdim=True) > 0
        return torch.multinomial(weights + ~has_pairs, size, True, generator=generator), has_pairs

    def _gather_pairs(self, indices: Tensor) -> Tensor:
        pairs = [self.pairs[index] for index in indices.flatten().tolist()]
        return torch.unflatten(self.ensemble.unpack_pairs(pairs), 0, indices.shape)

    @torch.no_grad()
    def _evaluate_fit(
        self, labels: Sequence[Label], targets: Tensor, errors: Tensor, weights: Tensor
    ) -> dict[str, float]:
        """Measure cross-entropy, whatever the loss, and update the held-out margins and `l2`."""
        ensemble, indices = self.ensemble, torch.arange(len(labels))
        if ensemble.is_expensive:
            max_count = _ADAPTATION_PAIRS if self.options.adaptive_l2 else _METRIC_PAIRS
            indices = torch.randperm(len(labels), generator=self._generator)[:max_count]
        margins = self._compute_margins(self._score_pairs(indices))
        probabilities = preference.compute_probability(margins, errors[indices])
        losses = compute_cross_entropy(probabilities, targets[indices].expand_as(probabilities))
        held_out = (weights := weights[:, indices]) == 0
        held_out_margins = (margins * held_out).sum(0) / held_out.sum(0)
        for index, margin in zip(indices.tolist(), held_out_margins.tolist(), strict=True):
            if not math.isnan(margin):
                self.held_out_margins[labels[index].pair_number] = margin
        training_loss = (losses * weights).sum(1) / weights.sum(1)
        validation_loss = (losses * held_out).sum(1) / held_out.sum(1)
        if self.options.adaptive_l2:
            ensemble.l2.copy_(
                preference.adapt_l2(ensemble.l2.cpu(), training_loss, validation_loss)
            )
        return {
            "training_loss": float(training_loss.nanmean()),
            "validation_loss": float(validation_loss.nanmean()),
            "l2": float(ensemble.l2.mean()),
        }
