"""The part of a game's screen that the agent, the reward model and the rater all observe."""

from dataclasses import dataclass

import numpy as np

from rlhf.core.transitions import Array

_HEIGHT_MULTIPLE = 8  # frames are halved, and networks then cut them into 4 x 4 patches


@dataclass(frozen=True)
class Mask:
    """A rectangle of the screen to set to 0."""

    rows: tuple[int, int]
    columns: tuple[int, int]
    gray_levels: tuple[int, ...] = ()  # if given, only these, so that sprites can pass through


@dataclass(frozen=True)
class View:
    top: int = 0
    bottom: int | None = None
    masks: tuple[Mask, ...] = ()

    def get_rows(self, screen_height: int) -> slice:
        height = (self.bottom or screen_height) - self.top
        return slice(self.top, self.top + height - height % _HEIGHT_MULTIPLE)

    def preprocess_screens(self, gray_screens: Array) -> Array:
        """(n, height, 160) -> (n, rows / 2, 80), for the networks. The input is masked in place."""
        self._apply_masks(gray_screens, gray_screens)
        quarters = gray_screens[:, self.get_rows(gray_screens.shape[1])] >> 2
        # Two neighbors to a 16-bit word, which is several times as fast as strided sums.
        words = (quarters[:, ::2] + quarters[:, 1::2]).view(np.uint16)
        return np.asarray(words + (words >> 8), dtype=np.uint8)

    def merge_screens(self, gray_screens: Array, color_screens: Array) -> Array:
        """Merge two consecutive screens, (2, height, 160) and (2, height, 160, 3), for a rater.

        Consoles draw some sprites only on every other screen. Wherever the two differ, the rarer
        gray level is kept, which preserves such a sprite on a lighter or a darker background.
        """
        previous, current = gray_screens.reshape(2, -1)
        changed = np.flatnonzero(previous != current)
        counts = np.bincount(current[::7], minlength=256)
        restored_indices = changed[counts[previous[changed]] < counts[current[changed]]]
        gray, color = gray_screens[1].copy(), color_screens[1].copy()
        gray.reshape(-1)[restored_indices] = previous[restored_indices]
        color.reshape(-1, 3)[restored_indices] = color_screens[0].reshape(-1, 3)[restored_indices]
        self._apply_masks(gray[None], color[None])
        return np.asarray(color[self.get_rows(len(color))])

    def _apply_masks(self, gray_screens: Array, screens: Array) -> None:
        for mask in self.masks:
            area = np.s_[:, slice(*mask.rows), slice(*mask.columns)]
            if not mask.gray_levels:
                screens[area] = 0
            for level in mask.gray_levels:
                screens[area][gray_screens[area] == level] = 0
