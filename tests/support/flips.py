"""Counting backflips from contact data."""

from typing import Any

import numpy as np


def summarize_flips(pitch: Any, foot: Any, other: Any) -> dict[str, float]:
    """Each input is per physics step: torso angle, foot contact, and other limbs' contact."""
    turns = -pitch / (2 * np.pi)
    # Turn n's landing lasts from the nth time that the torso is upside down until the next.
    landing = np.floor(np.maximum.accumulate(turns) + 0.5)
    clean = sum(
        foot[landing == n].any() and not other[landing == n].any()
        for n in range(1, int(landing[-1]) + 1)
    )
    return {
        "turns": turns[-1],
        "airborne": np.mean(~foot & ~other),
        "foot_only_landings": clean,
        "other_limbs_down": np.mean(other),
    }
