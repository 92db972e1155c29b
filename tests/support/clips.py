"""Synthetic clips."""

import numpy as np

from rlhf.core.clip_format import encode_clip
from rlhf.core.transitions import Transitions


def make_random_clips(*shape, seed=0):
    """Return transitions of leading shape `shape`, whose true reward is next observation 0."""
    rng = np.random.default_rng(seed)
    observations, actions, poses = (
        rng.normal(size=(*shape, width)).astype(np.float32) for width in (4, 2, 6)
    )
    clips = Transitions.create(observations, actions, observations, np.zeros(shape, dtype=bool))
    return clips.replace_arrays(true_rewards=observations[..., 0].copy(), render_states=poses)


def encode_random_pair(step_count, seed=0):
    pair = make_random_clips(2, step_count, seed=seed)
    return encode_clip(pair[0], "poses"), encode_clip(pair[1], "poses")
