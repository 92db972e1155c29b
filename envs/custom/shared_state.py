"""Detecting state that copies in one process would share, before it has any visible effect."""

import inspect
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

_STATELESS_PACKAGES = {"gymnasium", "rlhf", *sys.stdlib_module_names}


def hash_shared_state(objects: Iterable[object]) -> dict[str, int]:
    """Return a checksum of each attribute of the objects' classes, and each global of those."""
    namespaces: dict[str, Any] = {}
    for each in {base for instance in objects for base in type(instance).__mro__}:
        if each.__module__.partition(".")[0] not in _STATELESS_PACKAGES:
            namespaces[f"{each.__module__}:{each.__qualname__}"] = vars(each)
            # Not `sys.modules`, which lacks the globals of a class that was pickled by value.
            for function in filter(inspect.isfunction, vars(each).values()):
                namespaces[str(id(function.__globals__))] = function.__globals__
    checksums = {}
    for owner, namespace in namespaces.items():
        for name, value in [*namespace.items()]:
            if not (name.startswith("__") or callable(value) or inspect.ismodule(value)):
                with suppress(Exception):  # it cannot be pickled
                    checksums[f"{owner} {name}"] = zlib.crc32(cloudpickle.dumps(value))
    return checksums
