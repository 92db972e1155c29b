"""Reward trainers, and labeled clips with a planted reward."""

import numpy as np
import torch
from gymnasium import spaces

from rlhf.core import frames
from rlhf.core.answer import Label
from rlhf.core.settings import Settings
from rlhf.core.transitions import Transitions
from rlhf.envs.spaces import SpaceAdapter
from rlhf.reward.losses import compute_cross_entropy
from rlhf.reward.networks.ensemble import EnsembleOptions
from rlhf.reward.networks.mlp import MlpEnsemble
from rlhf.reward.preference import draw_resample_weights
from rlhf.reward.trainer import FitOptions, RewardTrainer

FRAME_STACK_SHAPE = 4, 16, 24
FRAME_SPACES = SpaceAdapter(spaces.Box(0, 255, FRAME_STACK_SHAPE, np.uint8), spaces.Discrete(2))
VECTOR_SPACES = SpaceAdapter(spaces.Box(-9, 9, (4,)), spaces.Box(-9, 9, (2,)))


def make_trainer(
    ensemble_class=MlpEnsemble, adapter=VECTOR_SPACES, trainer_class=RewardTrainer, **settings
):
    """Return an unfitted trainer with seed 0. The default spaces are `make_random_clips`'s."""
    resolved = Settings(**settings)
    options = resolved.extract_options(EnsembleOptions)
    return trainer_class(
        lambda generator: ensemble_class(adapter, options, generator),
        compute_cross_entropy,
        resolved.extract_options(FitOptions),
        torch.Generator().manual_seed(0),
    )


def score_clips(ensemble, clips):
    """(...) transitions -> (members, ...) scores."""
    return ensemble.score_inputs(ensemble.make_inputs(clips))


def make_oracle_labels(clips):
    """Return a label for each consecutive pair of (clips, steps), by true return."""
    returns = clips.true_rewards.sum(1)
    preferences = (np.sign(returns[::2] - returns[1::2]) + 1) / 2
    return [Label(n, 2 * n, 2 * n + 1, float(p)) for n, p in enumerate(preferences)]


def flip_held_out_labels(labels):
    """Invert the preference of each label that member 0 holds out under the default settings."""
    return [
        label
        if draw_resample_weights("poisson", 0, label.pair_number, 3)[0]
        else label._replace(preference=1 - label.preference)
        for label in labels
    ]


def make_dot_clips(count, seed=0):
    """Return (count, 5) frame stacks of a dot at random positions. The left half has reward 1."""
    random = np.random.default_rng(seed)
    rows, columns = random.integers(16, size=(count, 8)), random.integers(24, size=(count, 8))
    images = np.full((count, 8, *FRAME_STACK_SHAPE[1:]), 40, dtype=np.uint8)
    images[np.arange(count)[:, None], np.arange(8), rows, columns] = 250
    rewards = (columns[:, 3:] < 12).astype(np.float32)
    stacks = frames.stack_frames(images, 5)
    clips = Transitions.create(stacks, rewards * 0, stacks, np.zeros(rewards.shape, dtype=bool))
    return clips.replace_arrays(true_rewards=rewards)
