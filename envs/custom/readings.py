"""Choosing how a new run reads each part of an observation, and at what scale."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlhf.core.errors import UserError, format_suggestion
from rlhf.core.task_spec import Reading
from rlhf.core.transitions import Array
from rlhf.envs.custom.codec import MAX_FEATURES, Codec, Leaf, format_key, get_default_reading
from rlhf.envs.spaces import OpaqueSpace, format_space, get_category_counts, list_leaves

_MAX_PIXEL_RANGE_VECTOR, _MAX_TABLE_VECTOR = 1024, 4096  # values; a vector loses no detail

# The networks normalize float32 inputs, with a floor of 1e-3 under the standard deviation.
_MIN_SPREAD, _MAX_SPREAD, _MAX_OFFSET_RATIO = 1e-3, 1e6, 1e4
_MIN_STEP_PAIRS, _MAX_MEMORYLESS_CORRELATION = 24, 0.55
_ROUNDING_ERROR = 1e-14
_MIN_PIXEL_PEAK, _MAX_PIXEL_PEAK = 0.05, 10


def choose_readings(space: Space[Any], requested: Mapping[str, Reading]) -> dict[str, Reading]:
    """Return the readings that differ from the default. A requested key covers the keys in it."""
    leaves = {format_key(path): leaf for path, leaf in list_leaves(space)}
    readings = {key: _infer_reading(leaf) for key, leaf in leaves.items()}
    for prefix, reading in sorted(requested.items()):
        keys = [key for key in leaves if not prefix or f"{key}.".startswith(f"{prefix}.")]
        if not keys:
            hint = format_suggestion(prefix, leaves)
            raise UserError(f"The task file's observations name {prefix!r}, which is no key.{hint}")
        readings |= dict.fromkeys(keys, reading)
    for key, leaf in leaves.items():
        if readings[key] not in (allowed := _list_readings(leaf)):
            raise UserError(
                f"{format_name(key)} is {format_space(leaf)}, which cannot be read as "
                f"{readings[key]}. In a task file's observations, it can be {' or '.join(allowed)}."
            )
    return {k: v for k, v in readings.items() if v != get_default_reading(leaves[k])}


def choose_scales(codec: Codec, samples: Sequence[Any]) -> dict[str, dict[str, list[float]]]:
    """Return the `offsets` and `scales` that bring extreme features into the networks' range."""
    buffers, offsets, scales = codec.make_buffers(len(samples)), {}, {}
    for index, sample in enumerate(samples):
        codec.write_value(buffers, index, sample)
    for leaf, buffer in zip(codec.leaves, buffers, strict=True):
        if leaf.reading == "image":
            peak = float(abs(leaf.encode(buffer)).max())
            if 0 < peak < _MIN_PIXEL_PEAK or _MAX_PIXEL_PEAK < peak < math.inf:
                scales[leaf.key] = [2.0 ** math.ceil(math.log2(peak))]
        elif leaf.reading == "vector" and isinstance(leaf.space, spaces.Box):
            rows = np.nan_to_num(leaf.encode(buffer), posinf=0, neginf=0)
            offset, scale = compute_affine_map(rows.mean(0), _measure_spread(leaf, rows))
            if offset.any() or (scale != 1).any():
                offsets[leaf.key], scales[leaf.key] = offset.tolist(), scale.tolist()
    return {"offsets": offsets, "scales": scales}


def is_memoryless(rows: Array, is_first: Array) -> bool:
    """Return whether every varying feature of (steps, features) is unrelated to its last value."""
    values = np.nan_to_num(rows.astype(float))
    changes, variances = np.diff(values, axis=0)[~is_first[1:]], values.var(0)
    if len(changes) < _MIN_STEP_PAIRS or not (varies := np.ptp(values, axis=0) > 0).any():
        return False
    correlations = 1 - (changes[:, varies] ** 2).mean(0) / (2 * variances[varies])
    return bool(correlations.max() < _MAX_MEMORYLESS_CORRELATION)


def compute_affine_map(center: Array, spread: Array) -> tuple[Array, Array]:
    """Return each feature's offset and scale, which are 0 and 1 unless it is extreme."""
    is_extreme = ((spread > 0) & (spread < _MIN_SPREAD)) | (spread > _MAX_SPREAD)
    scale = 2 ** np.log2(np.where(is_extreme, spread, 1)).round()
    is_far = abs(center) > np.where(spread > 0, _MAX_OFFSET_RATIO * spread, _MAX_SPREAD)
    return np.where(is_far, center, 0), scale


def format_name(key: str, root: str = "observation") -> str:
    return f"{root}.{key}" if key else root


def _measure_spread(leaf: Leaf, rows: Array) -> Array:
    """Narrow bounds stand in for the standard deviation of a feature that has not varied."""
    assert isinstance(leaf.space, spaces.Box)
    peaks = abs(rows).max(0).clip(1e-300)
    spread = (rows / peaks).std(0) * peaks
    has_varied = spread > _ROUNDING_ERROR * np.maximum(peaks, min(1, peaks.max()))
    half_range = leaf.space.high.ravel() / np.float64(2) - leaf.space.low.ravel() / np.float64(2)
    return np.where(has_varied, spread, np.where(half_range < _MIN_SPREAD, half_range, 0))


def _infer_reading(leaf: Space[Any]) -> Reading:
    """A table can have an image's shape, so the dtype and the bounds count too."""
    if (reading := get_default_reading(leaf)) != "image":
        return reading
    assert isinstance(leaf, spaces.Box)
    size, bounds = leaf.low.size, (np.unique(leaf.low).tolist(), np.unique(leaf.high).tolist())
    if bounds == ([0], [255]):
        return "image"
    if bounds in (([0], [1]), ([-1], [1])):
        return "image" if size > _MAX_PIXEL_RANGE_VECTOR else "vector"
    is_oblong_table = len(leaf.shape) == 2 and leaf.shape[0] != leaf.shape[1]
    return "image" if size > (MAX_FEATURES if is_oblong_table else _MAX_TABLE_VECTOR) else "vector"


def _list_readings(leaf: Space[Any]) -> list[Reading]:
    if isinstance(leaf, OpaqueSpace):
        return ["ignore"] if leaf.name in ("Graph", "OneOf", "Sequence") else ["words", "ignore"]
    is_box = isinstance(leaf, spaces.Box)
    is_allowed: dict[Reading, bool] = {
        "vector": True,
        "image": is_box and len(leaf.shape or ()) > 1,
        "one-hot": bool(get_category_counts(leaf))
        or (is_box and np.dtype(leaf.dtype).kind in "iub"),
        "ignore": True,
    }
    return [reading for reading, allowed in is_allowed.items() if allowed]
