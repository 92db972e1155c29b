"""The built-in values of --rater: synthetic raters, after B-Pref (Lee et al., 2021).

A rater is a function of two `RatedClip`s, or a class that is built with a NumPy generator and
whose instances are such functions.
"""

from collections import deque

import numpy as np

from rlhf.core.answer import Answer
from rlhf.core.transitions import Array
from rlhf.feedback.rated_clip import RatedClip


class OracleRater:
    """Prefers the higher true return."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        # Thresholds follow the spread of these, so that they also hold for negative rewards.
        self._recent_returns: deque[float] = deque(maxlen=60)

    def __call__(self, left: RatedClip, right: RatedClip) -> Answer:
        returns = [self._compute_return(clip.rewards) for clip in (left, right)]
        self._recent_returns.extend(returns)
        return self._compare_returns(*returns)

    def _compute_return(self, rewards: Array) -> float:
        return float(rewards.sum(dtype=float))

    def _compare_returns(self, left: float, right: float) -> Answer:
        return Answer.TIE if left == right else Answer.LEFT if left > right else Answer.RIGHT


class NoisyRater(OracleRater):
    """Prefers the left clip with probability sigmoid(left - right)."""

    def _compare_returns(self, left: float, right: float) -> Answer:
        return super()._compare_returns(left + self._random.logistic(), right)


class MistakenRater(OracleRater):
    mistake_rate = 0.1

    def _compare_returns(self, left: float, right: float) -> Answer:
        if self._random.random() < self.mistake_rate:
            left, right = right, left
        return super()._compare_returns(left, right)


class MyopicRater(OracleRater):
    def _compute_return(self, rewards: Array) -> float:
        return float(rewards @ 0.9 ** np.arange(len(rewards))[::-1])


class SkippingRater(OracleRater):
    def _compare_returns(self, left: float, right: float) -> Answer:
        threshold = np.mean(self._recent_returns) - 0.5 * np.std(self._recent_returns)
        return (
            Answer.CANT_TELL
            if max(left, right) < threshold
            else super()._compare_returns(left, right)
        )


class TieProneRater(OracleRater):
    def _compare_returns(self, left: float, right: float) -> Answer:
        is_close = abs(left - right) < 0.2 * np.std(self._recent_returns)
        return Answer.TIE if is_close else super()._compare_returns(left, right)


class RealisticRater(MistakenRater, TieProneRater):
    """Ties close pairs, and is otherwise wrong one time in ten."""


class SloppyRater(RealisticRater):
    mistake_rate = 0.2


SYNTHETIC_RATERS = {
    "oracle": OracleRater,
    "noisy": NoisyRater,
    "mistaken": MistakenRater,
    "myopic": MyopicRater,
    "skipping": SkippingRater,
    "tie-prone": TieProneRater,
    "realistic": RealisticRater,
    "sloppy": SloppyRater,
}
