"""The built-in values of --select: query selectors, which choose the pairs to ask about.

A selector is `function(probabilities, clips, count)`. `probabilities`, (members, candidates), are
each member's that the first clip is preferred. It returns `count` different candidate indices.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rlhf.core.transitions import Array, Transitions
from rlhf.envs.base import Task
from rlhf.feedback.rated_clip import RatedClip

_EVENTFUL_SHARE = 0.4


@dataclass(frozen=True)
class Candidates(Sequence[tuple[RatedClip, RatedClip]]):
    """The pairs to choose from, in random order."""

    task: Task
    indices: Array  # (candidates, 2, steps), into the trajectory buffer
    get_transitions: Callable[..., Transitions]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        load = partial(self.get_transitions, with_render_states=True)
        return tuple(RatedClip(self.task, partial(load, clip)) for clip in self.indices[index])


QuerySelector = Callable[[Array, Candidates, int], Any]


def select_highest(scores: Array, count: int) -> Array:
    return np.argsort(-scores, kind="stable")[:count]


def select_at_random(probabilities: Array, clips: Candidates, count: int) -> Array:
    return np.arange(count)


def select_by_variance(probabilities: Array, clips: Candidates, count: int) -> Array:
    """Choose where the members disagree most, as in the paper."""
    return select_highest(probabilities.var(axis=0), count)


def select_eventful(probabilities: Array, clips: Candidates, count: int) -> Array:
    """Choose any of the pairs in which some member is most confident, and so has seen an event.

    They all rank equally: the very most confident teach only what the ensemble already knows.
    """
    confidence = np.abs(probabilities - 0.5).max(axis=0)
    return select_highest(1.0 * (confidence >= np.quantile(confidence, 1 - _EVENTFUL_SHARE)), count)


def select_by_information(probabilities: Array, clips: Candidates, count: int) -> Array:
    """Choose where the answer says most about which member is right (Houlsby et al., 2011).

    So each member must be confident, which favors pairs that a rater can tell apart.
    """
    gains = _compute_entropy(probabilities.mean(axis=0)) - _compute_entropy(probabilities).mean(0)
    return select_highest(gains, count)


def _compute_entropy(probabilities: Array) -> Array:
    p = probabilities.clip(1e-6, 1 - 1e-6)
    return np.asarray(-p * np.log(p) - (1 - p) * np.log1p(-p))


SELECTORS: dict[str, QuerySelector] = {
    "information": select_by_information,
    "variance": select_by_variance,
    "eventful": select_eventful,
    "random": select_at_random,
}
