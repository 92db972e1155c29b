"""A query selector: rlhf train reacher --rater oracle --select entropy_selector:select_pairs"""

import numpy as np


def select_pairs(probabilities, clips, count):
    """Choose the pairs whose predicted answer has the highest entropy."""
    mean = probabilities.mean(axis=0)  # (members, candidates) -> (candidates,)
    return np.argsort(np.abs(mean - 0.5))[:count]
