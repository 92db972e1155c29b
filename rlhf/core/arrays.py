"""Array code that runs in NumPy, and that torch can also trace for an ONNX export.

Such code calls `xp = get_array_module(array)`, and uses only what both modules have.
"""

import sys
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray


def is_traced(array: Any) -> bool:
    """Return whether `array` is a tensor under export, whose values cannot be inspected."""
    is_tensor = type(array).__module__.startswith("torch")
    return is_tensor and bool(sys.modules["torch"].compiler.is_exporting())


def get_array_module(array: Any) -> Any:
    return sys.modules["torch"] if is_traced(array) else np


def to_array(values: Any, dtype: Any = None) -> Any:
    """Like `np.asarray`, except that a traced tensor stays as it is."""
    return values if is_traced(values) else np.asarray(values, dtype)


def convert_constant(constant: Any, operand: Any) -> Any:
    """Return `constant` in a form that combines with `operand`: float32, if that is traced."""
    if not is_traced(operand):
        return constant
    return get_array_module(operand).tensor(np.array(constant, dtype=np.float32))


def concatenate_columns(parts: Sequence[Any]) -> NDArray[np.float32]:
    """Join (..., any) arrays along their last axis, as float32."""
    if is_traced(parts[0]):
        tensor = get_array_module(parts[0]).cat([part.float() for part in parts], dim=-1)
        return cast(NDArray[np.float32], tensor)
    return np.concatenate(parts, axis=-1, dtype=np.float32)
