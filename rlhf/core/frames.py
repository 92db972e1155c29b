"""Keeping pixels small: each frame once, and compressed."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zstandard
from numpy.lib.stride_tricks import sliding_window_view

from rlhf.core.transitions import Array


@dataclass(frozen=True, slots=True)
class DeferredFrame:
    """A render state that is rendered only if its clip is chosen."""

    render_steps: Callable[[Sequence[int]], list[bytes]]  # of its episode
    step: int


def resolve_frames(states: Sequence[Any] | Array) -> Array:
    """Return the compressed frame of each of a clip's render states, as an array of bytes."""
    if len(states) and isinstance(states[0], DeferredFrame):
        states = states[0].render_steps([state.step for state in states])
    return np.array(states, dtype=object)


def unstack_frames(stacks: Array) -> Array:
    """(steps, stack, height, width) -> (steps + stack - 1, height, width)."""
    return np.concatenate([stacks[0, :-1], stacks[:, -1]])


def stack_frames(frames: Array, step_count: int) -> Array:
    """Invert `unstack_frames`, after any leading axes. Return a view with overlapping stacks."""
    return np.moveaxis(sliding_window_view(frames, step_count, axis=-3, writeable=True), -1, -4)


def compress_array(array: Array) -> Array:
    """Return an .npy file under Zstandard, whose window, unlike zip's, spans a whole frame."""
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    # Copied, because the library's result references a buffer as large as the input.
    return np.frombuffer(zstandard.compress(file.getbuffer()), dtype=np.uint8).copy()


def decompress_array(data: Array) -> Array:
    return np.asarray(np.load(io.BytesIO(zstandard.decompress(data.data)), allow_pickle=False))
