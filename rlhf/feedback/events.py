"""Finding clips that begin too late to show what led to their event."""

import numpy as np

from rlhf.core.transitions import Array

_LEAD_SHARE = 1 / 3  # of a clip, which should precede its event
_MIN_EVENT_SHARE = 0.5  # of the pair's largest deviation; a smaller peak is noise


def select_pairs_with_lead_in(scores: Array, min_count: int) -> Array:
    """Return, in order, the indices of the pairs in which no clip has its event near its start.

    `scores` are predicted rewards, (members, pairs, 2, steps). A clip's event is the step furthest
    from the median. If fewer than `min_count` pairs qualify, all are returned.
    """
    deviations = np.abs((rewards := scores.mean(0)) - np.median(rewards))
    peaks = deviations.max(-1)
    is_event = peaks >= _MIN_EVENT_SHARE * peaks.max(-1, keepdims=True)
    is_early = deviations.argmax(-1) < _LEAD_SHARE * scores.shape[-1]
    indices = np.flatnonzero(~(is_event & is_early).any(-1))
    return indices if len(indices) >= min_count else np.arange(len(rewards))
