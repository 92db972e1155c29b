"""Importing the packages that only some features need."""

from importlib import import_module
from typing import Any

from rlhf.core.errors import UserError

_ONNX = "ONNX files need", "onnx onnxruntime onnxscript"
_REQUIREMENTS = {
    "minari": ("Datasets need", "'minari[hdf5]'"),
    "onnx": _ONNX,
    "onnxruntime": _ONNX,
    "onnxscript": _ONNX,
}


def import_optional(name: str) -> Any:
    """Return the module, or raise a `UserError` that gives the install command."""
    try:
        return import_module(name)
    except ImportError:
        subject, requirement = _REQUIREMENTS[package := name.partition(".")[0]]
        raise UserError(f"{subject} the package {package}: pip install {requirement}") from None
