"""The values of any space as flat rows of float32: a vector, then resized images."""

import math
import re
import zlib
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, cast

import numpy as np
from gymnasium import Space, spaces

from rlhf.core.arrays import (
    concatenate_columns,
    convert_constant,
    get_array_module,
    is_traced,
    to_array,
)
from rlhf.core.errors import UserError
from rlhf.core.task_spec import Encoding, Reading
from rlhf.core.transitions import Array
from rlhf.envs.spaces import (
    KeyPath,
    OpaqueSpace,
    assemble_value,
    choose_categories,
    fit_shape,
    format_space,
    get_batch_shape,
    get_category_counts,
    get_leaf,
    list_leaves,
)

MAX_FEATURES = 2**16
_MIN_IMAGE_SIDE = 16
_WORD_BUCKETS = 64
_MAX_SCALED_VALUE = 1e15  # whose square is finite in float32


class Leaf:
    """One part of a Dict or Tuple, or a whole simple space, and how it becomes features."""

    def __init__(self, path: KeyPath, space: Space[Any], side: int, encoding: Encoding) -> None:
        self.path, self.key, self.space, self._side = path, format_key(path), space, side
        self.shape = shape = space.shape or ()
        self.reading = encoding.readings.get(self.key) or get_default_reading(space, bool(side))
        self._offset = np.array(encoding.offsets.get(self.key, 0.0))
        self._scale = np.array(encoding.scales.get(self.key, 1.0))
        self.is_scaled = self.key in encoding.scales
        self.width = {"words": _WORD_BUCKETS, "ignore": 0}.get(self.reading, math.prod(shape))
        if self.reading == "image":
            self._row_axis = axis = find_row_axis(shape)
            self.width = math.prod((*shape[:axis], side, side, *shape[axis + 2 :]))
        elif self.reading == "one-hot":
            self._starts, self._counts = _get_categories(space)
            self.width = sum(self._counts)

    def make_buffer(self, count: int) -> Array:
        dtype: Any = {"words": object, "image": np.float32}.get(self.reading, np.float64)
        return np.zeros((count, *self.shape), dtype)

    def encode(self, values: Array) -> Array:
        """(..., *shape) -> (..., width)."""
        if self.reading == "words" and is_traced(values):  # an ONNX model is given the counts
            return values
        batch_shape, xp = get_batch_shape(values, self.space), get_array_module(values)
        if self.reading == "one-hot":
            starts = convert_constant(self._starts, values)
            return self._encode_categories(values.reshape(*batch_shape, -1) - starts)
        if self.reading == "words":
            values = np.array([_count_words(str(text)) for text in values.flat])
        elif self.reading == "image":
            values = self._resize_images(values, len(batch_shape) + self._row_axis)
        rows = values.reshape(*batch_shape, self.width)
        if not self.is_scaled:
            return rows
        offset, scale = (convert_constant(each, rows) for each in (self._offset, self._scale))
        scaled = ((rows - offset) / scale).clip(-_MAX_SCALED_VALUE, _MAX_SCALED_VALUE)
        return cast(Array, xp.where(xp.isfinite(rows), scaled, np.nan))

    def decode(self, rows: Array) -> Array:
        batch_shape = rows.shape[:-1]
        if self.reading == "words":
            return rows
        if self.reading == "image":
            return rows.reshape(*batch_shape, -1, self._side, self._side)
        if self.reading == "one-hot":
            rows = choose_categories(rows, self._counts) + self._starts
        elif self.is_scaled:
            rows = rows * self._scale + self._offset
        if not np.issubdtype(self.space.dtype, np.floating):
            rows = rows.round()
        return rows.reshape(batch_shape + self.shape).astype(self.space.dtype)

    def _encode_categories(self, categories: Array) -> Array:
        if not (is_traced(categories) or ((categories >= 0) & (categories < self._counts)).all()):
            raise UserError(f"A value lies outside its space, {format_space(self.space)}.")
        elements, column_values = self._one_hot_columns
        indices = get_array_module(categories).asarray(elements)
        matches = categories[..., indices] // 1 == convert_constant(column_values, categories)
        return concatenate_columns([matches])

    @cached_property
    def _one_hot_columns(self) -> tuple[Array, Array]:
        """Each column's element of the value, and the category that it stands for."""
        elements = np.repeat(np.arange(len(self._counts)), self._counts)
        return elements, np.concatenate([np.arange(count) for count in self._counts])

    def _resize_images(self, values: Array, axis: int) -> Array:
        planes = get_array_module(values).moveaxis(values, (axis, axis + 1), (-2, -1))
        planes = planes if is_traced(planes) else planes.astype(np.float32, order="C")
        row_matrix, column_matrix = (
            convert_constant(_make_resize_matrix(size, self._side), planes)
            for size in planes.shape[-2:]
        )
        high = float(self.space.high.max())  # type: ignore[attr-defined]
        return cast(
            Array, row_matrix @ planes @ column_matrix.T / (high if 0 < high < 2**16 else 1)
        )


class Codec:
    def __init__(
        self, space: Space[Any], image_side: int = 0, encoding: Encoding | None = None
    ) -> None:
        """With no `image_side`, nothing counts as an image."""
        self.space, self._side = space, image_side
        self.all_leaves = [
            Leaf(*each, image_side, encoding or Encoding()) for each in list_leaves(space)
        ]
        used = [leaf for leaf in self.all_leaves if leaf.reading != "ignore"]
        self.leaves = sorted(used, key=lambda leaf: leaf.reading == "image")
        self.width = sum(leaf.width for leaf in self.leaves)
        if not 0 < self.width <= MAX_FEATURES:
            raise UserError(
                f"{format_space(space)} makes {self.width:,} inputs, and a network takes 1 to "
                f"{MAX_FEATURES:,}. Wrap the environment to give fewer."
            )
        pixels = sum(leaf.width for leaf in self.leaves if leaf.reading == "image")
        self.image_shape = (pixels // image_side**2, image_side, image_side) if pixels else None

    def encode(self, value: Any) -> Array:
        """One value, or a batch with the same leading axes in each part -> (..., width)."""
        parts = []
        for leaf in self.leaves:
            part = to_array(get_leaf(value, leaf.path))
            parts.append(fit_shape(part, leaf.space) if part.ndim < len(leaf.shape) else part)
        return self.encode_parts(parts)

    def encode_each(self, values: Sequence[Any]) -> Array:
        """Return (len(values), width)."""
        buffers = self.make_buffers(len(values))
        for index, value in enumerate(values):
            self.write_value(buffers, index, value)
        return self.encode_parts(buffers)

    def make_buffers(self, count: int) -> list[Array]:
        """Return room for `count` values, which `write_value` fills and `encode_parts` takes."""
        return [leaf.make_buffer(count) for leaf in self.leaves]

    def write_value(self, buffers: list[Array], index: int, value: Any) -> None:
        for leaf, buffer in zip(self.leaves, buffers, strict=True):
            part = get_leaf(value, leaf.path)
            try:
                buffer[index] = part
            except (TypeError, ValueError):
                buffer[index] = fit_shape(part, leaf.space)

    def encode_parts(self, parts: list[Array]) -> Array:
        rows = [leaf.encode(part) for leaf, part in zip(self.leaves, parts, strict=True)]
        return concatenate_columns(rows)

    def decode(self, rows: Array) -> Any:
        """The inverse of `encode`, with three exceptions.

        An image stays small, channels first, in 0 to 1. Text stays counts. An ignored part is None.
        """
        parts = self.split_rows(rows)
        return assemble_value(self.space, {leaf.path: leaf.decode(part) for leaf, part in parts})

    def split_rows(self, rows: Array) -> list[tuple[Leaf, Array]]:
        ends = np.cumsum([leaf.width for leaf in self.leaves])
        return list(zip(self.leaves, np.split(rows, ends[:-1], axis=-1), strict=True))


def format_key(path: KeyPath) -> str:
    return ".".join(map(str, path))


def get_default_reading(leaf: Space[Any], allows_images: bool = True) -> Reading:
    """Return the reading that an `Encoding` does not store. Stored runs depend on this rule."""
    shape = leaf.shape or ()
    if allows_images and isinstance(leaf, spaces.Box) and len(shape) > 1:
        if min(shape[find_row_axis(shape) :][:2]) >= _MIN_IMAGE_SIDE:
            return "image"
    elif isinstance(leaf, OpaqueSpace):
        return "words"
    return "one-hot" if get_category_counts(leaf) else "vector"


def find_row_axis(shape: tuple[int, ...]) -> int:
    """Rows and columns are the widest adjacent axes. Any other axis is channels, or a stack."""
    return max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))


def _get_categories(leaf: Space[Any]) -> tuple[Array, list[int]]:
    """Return each element's lowest value, and its number of values."""
    if isinstance(leaf, spaces.Box):
        low, high = (end.ravel().astype(np.int64) for end in (leaf.low, leaf.high))
        return low, [int(b) - int(a) + 1 for a, b in zip(low, high, strict=True)]
    return np.ravel(leaf.start).astype(np.int64), get_category_counts(leaf)  # type: ignore[attr-defined]


@lru_cache(maxsize=4096)
def _count_words(text: str) -> Array:
    buckets = [zlib.crc32(word.encode()) % _WORD_BUCKETS for word in re.findall(r"\w+", text)]
    return np.bincount(np.array(buckets, dtype=int), minlength=_WORD_BUCKETS)


@cache
def _make_resize_matrix(size: int, side: int) -> Array:
    """(side, size): the area weight of each source pixel in each target pixel."""
    edges, pixels = np.linspace(0, size, side + 1)[:, None], np.arange(size)
    overlap = (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0)
    return np.asarray(overlap * side / size, dtype=np.float32)
