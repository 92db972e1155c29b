"""The values of any space as one tensor, as ONNX models take and give them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlhf.core.arrays import concatenate_columns, convert_constant, get_array_module, to_array
from rlhf.core.task_spec import Reading
from rlhf.envs.custom.codec import Codec, format_key
from rlhf.envs.spaces import (
    KeyPath,
    OpaqueSpace,
    assemble_value,
    choose_categories,
    format_space,
    get_category_counts,
    get_leaf,
    list_leaves,
)


class TensorLayout:
    """A simple space keeps its shape. A Dict or Tuple is laid out by `gymnasium.spaces.flatten`.

    Text takes the columns of its word counts, or none if `readings` ignore it.
    """

    def __init__(self, space: Space[Any], readings: Mapping[str, Reading] = {}) -> None:
        self._space, self._is_flat = space, isinstance(space, spaces.Dict | spaces.Tuple)
        self._parts: list[tuple[KeyPath, Space[Any], slice]] = []
        width = 0
        for path, leaf in list_leaves(space):
            size = sum(get_category_counts(leaf)) or math.prod(leaf.shape or ())
            if isinstance(leaf, OpaqueSpace):
                size = Codec(leaf).width * (readings.get(format_key(path)) != "ignore")
            if size:
                self._parts.append((path, leaf, slice(width, width := width + size)))
        self.shape: tuple[int, ...] = (width,) if self._is_flat else space.shape or ()
        self.is_integer = not (self._is_flat or np.issubdtype(space.dtype, np.floating))

    def pack(self, value: Any) -> Any:
        """Convert a batch, in which each part has a leading axis, to (batch, *shape)."""
        if not self._is_flat:
            return value
        parts = []
        for path, leaf, _ in self._parts:
            part = to_array(get_leaf(value, path))
            is_plain = not (isinstance(leaf, OpaqueSpace) or get_category_counts(leaf))
            parts.append(part.reshape(part.shape[0], -1) if is_plain else Codec(leaf).encode(part))
        return concatenate_columns(parts)

    def unpack(self, tensor: Any) -> Any:
        """Invert `pack`, except that text stays counts."""
        if not self._is_flat:
            return tensor
        values = {}
        for path, leaf, columns in self._parts:
            part = tensor[:, columns]
            if counts := get_category_counts(leaf):
                starts = np.ravel(leaf.start)  # type: ignore[attr-defined]
                part = choose_categories(part, counts) + convert_constant(starts, part)
            if not isinstance(leaf, OpaqueSpace):
                part = get_array_module(part).reshape(part, (-1, *(leaf.shape or ())))
            values[path] = part
        return assemble_value(self._space, values)

    def describe(self) -> dict[str, Any]:
        """Return the shape of one value, and the columns of each part of a Dict or Tuple."""
        description: dict[str, Any] = {"space": format_space(self._space), "shape": self.shape}
        if self._is_flat:
            description["parts"] = [
                {
                    "key": format_key(path),
                    "space": format_space(leaf),
                    "columns": [columns.start, columns.stop],
                    "encoding": _name_encoding(leaf),
                }
                for path, leaf, columns in self._parts
            ]
        return description


def _name_encoding(leaf: Space[Any]) -> str:
    if isinstance(leaf, OpaqueSpace):
        return "word counts, by the CRC-32 of each word modulo the number of columns"
    return "one-hot" if get_category_counts(leaf) else "values"
