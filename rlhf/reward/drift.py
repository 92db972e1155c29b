"""Detecting reward hacking: behavior that no label covers, on which the members disagree.

No true reward is used. benchmarks/hacking.py measures how often the warning is right.
"""

import logging
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlhf.core.transitions import Array
from rlhf.data.trajectory_buffer import TrajectoryBuffer
from rlhf.reward.preference import standardize_scores
from rlhf.reward.trainer import RewardTrainer

_DISTANCE_THRESHOLD, _DISAGREEMENT_THRESHOLD = 3.0, 1.2
_NEIGHBOR_SHARE = 0.01  # of the labeled steps; the nearest is often the same step in another clip
_LABELED_STEPS, _RECENT_STEPS = 2048, 256
_EXPENSIVE_DIVISOR = 4
_STEPS_PER_CLIP = 4  # by which a candidate's unfamiliarity is measured


class Sample(NamedTuple):
    features: Tensor  # (steps, features)
    scores: Tensor  # (members, steps)


class DriftDetector:
    """It has its own random generator, so that measuring changes nothing in a run."""

    def __init__(self, trainer: RewardTrainer, buffer: TrajectoryBuffer) -> None:
        self._trainer, self._buffer = trainer, buffer
        self._random, self._labeled_features = np.random.default_rng(0), torch.empty(0)
        self.has_drifted = False

    def measure_drift(self, step: int) -> dict[str, float]:
        """Update `has_drifted`, warn when it becomes true, and return metrics."""
        ensemble, had_drifted, self.has_drifted = self._trainer.ensemble, self.has_drifted, False
        if not self._trainer.pairs or ensemble.member_count == 1:
            return {"hacking": 0}
        divisor = _EXPENSIVE_DIVISOR if ensemble.is_expensive else 1
        labeled_inputs = self._trainer.sample_inputs(_LABELED_STEPS // divisor, self._random)
        recent_inputs = self._make_inputs(
            self._buffer.sample_steps(_RECENT_STEPS // divisor, self._random)
        )
        recent, labeled = (
            Sample(ensemble.compute_features(inputs), ensemble.score_inputs(inputs))
            for inputs in (recent_inputs, labeled_inputs)
        )
        metrics = compute_drift_metrics(recent, labeled)
        self._labeled_features, self.has_drifted = labeled.features, bool(metrics["hacking"])
        if self.has_drifted and not had_drifted:
            logging.getLogger("rlhf").warning(
                f"At step {step:,} the agent may be exploiting the reward: it does things that no "
                "label covers, and the ensemble is unreliable there. If no labels are left to ask "
                "for, resume with more --labels."
            )
        return metrics

    def score_unfamiliarity(self, pairs: Array) -> Array:
        """(pairs, 2, steps) buffer indices -> (pairs,): that of the less familiar clip."""
        indices = pairs[..., np.linspace(0, pairs.shape[-1] - 1, _STEPS_PER_CLIP, dtype=int)]
        parts = np.array_split(indices.flatten(), 1 + indices.size // _RECENT_STEPS)
        ensemble = self._trainer.ensemble
        features = torch.cat([ensemble.compute_features(self._make_inputs(part)) for part in parts])
        distances = compute_unfamiliarity(features, self._labeled_features)
        return distances.view(indices.shape).mean(2).amax(1).numpy()

    def _make_inputs(self, indices: Array) -> Tensor:
        return self._trainer.ensemble.make_inputs(self._buffer.get_transitions(indices))


def compute_unfamiliarity(features: Tensor, labeled: Tensor) -> Tensor:
    """Return (steps,) distances to the nearest labeled steps, where 1 is that of a labeled step."""
    std, mean = torch.std_mean(labeled, dim=0, correction=0)
    features, labeled = (((x - mean) / (std + 1e-3)).clamp(-10, 10) for x in (features, labeled))
    rank = min(len(labeled), 2 + int(_NEIGHBOR_SHARE * len(labeled)))
    distances, typical = (
        torch.from_numpy(np.partition(torch.cdist(x, labeled).numpy(), rank - 1)[:, rank - 1])
        for x in (features, labeled[:256])
    )
    return distances / (typical.median() + 1e-6)


def compute_drift_metrics(recent: Sample, labeled: Sample) -> dict[str, float]:
    """Return both measures as multiples of their thresholds, and whether both exceed them."""
    recent_std, labeled_std = (
        standardize_scores(each.scores, labeled.scores).std(0).mean() for each in (recent, labeled)
    )
    distance = float(compute_unfamiliarity(recent.features, labeled.features).median())
    unfamiliarity = distance / _DISTANCE_THRESHOLD
    unreliability = float(recent_std / (labeled_std + 1e-6)) / _DISAGREEMENT_THRESHOLD
    hacking = float(min(unfamiliarity, unreliability) > 1)
    return {"unfamiliarity": unfamiliarity, "unreliability": unreliability, "hacking": hacking}
