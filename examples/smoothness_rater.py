"""A rater: rlhf train reacher --rater smoothness_rater:compare_clips"""

import numpy as np


def compare_clips(left, right):
    """Return the probability that the left clip is better, because its actions change less."""
    left_change, right_change = (
        np.square(np.diff(clip.actions, axis=0)).sum() + 1e-9 for clip in (left, right)
    )
    return right_change / (left_change + right_change)
