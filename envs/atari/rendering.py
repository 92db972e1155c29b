"""Rendering a game's recorded screens."""

from collections.abc import Iterable, Iterator

import numpy as np

from rlhf.core.transitions import Array
from rlhf.envs.atari.task import AtariTask
from rlhf.envs.video import encode_video

# A console's pixels are wider than they are tall. Even factors keep color edges sharp in 4:2:0.
_HEIGHT_SCALE, _WIDTH_SCALE = 4, 6

_MAX_SPRITE_PIXELS = 18  # that are not background, within `_SPRITE_RADIUS` of a pixel
_SPRITE_RADIUS = 8
_GROWTH = [(row, column) for row in range(-2, 3) for column in (-1, 0, 1)]


class AtariRenderer:
    def __init__(self, task: AtariTask) -> None:
        self._task = task

    def render_frames(self, render_states: Iterable[Array]) -> Iterator[Array]:
        for screen in render_states:
            screen = enlarge_small_sprites(screen) if self._task.has_small_sprites else screen
            yield screen.repeat(_WIDTH_SCALE, axis=1).repeat(_HEIGHT_SCALE, axis=0)

    def render_video(self, render_states: Iterable[Array]) -> bytes:
        frames = self.render_frames(render_states)
        return encode_video(frames, self._task.decision_seconds)


make_renderer = AtariRenderer


def enlarge_small_sprites(screen: Array) -> Array:
    """Return a copy in which each small, isolated patch of color grows over the background."""
    colors = screen @ np.array([1 << 16, 1 << 8, 1], dtype=np.int32)
    values, counts = np.unique(colors[::4, ::4], return_counts=True)
    is_background = colors == values[counts.argmax()]
    last_pixel = np.subtract(colors.shape, 1)
    is_sprite = np.pad(~is_background, _SPRITE_RADIUS + 1)[:-1, :-1]
    sums, side = is_sprite.cumsum(0, dtype=np.int32).cumsum(1), 2 * _SPRITE_RADIUS + 1
    nearby = sums[side:, side:] - sums[:-side, side:] - sums[side:, :-side] + sums[:-side, :-side]
    rows, columns = np.nonzero(~is_background & (nearby <= _MAX_SPRITE_PIXELS))
    sources = rows.repeat(len(_GROWTH)), columns.repeat(len(_GROWTH))
    targets = (np.stack(sources, 1) + np.tile(_GROWTH, (len(rows), 1))).clip(0, last_pixel).T
    result, free = screen.copy(), is_background[*targets]
    result[*targets[:, free]] = screen[sources][free]
    return result
