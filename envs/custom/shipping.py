"""Sending a recipe to a worker process, with what a notebook or a script has defined.

These pickles go only to this process's own workers, and are never stored.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import gymnasium as gym

from rlhf.core.user_code import wrap_user_errors
from rlhf.envs.custom.constants import find_changed_constants, set_constant
from rlhf.envs.custom.recipe import EnvRecipe


def dump_recipe(recipe: EnvRecipe) -> bytes | None:
    """Return None if it must stay in this process, as when a function holds a lock or a socket."""
    source = recipe.source
    if recipe.in_process or recipe.instance is not None:
        return None
    names = [p for p in (source.factory, source.script, *source.wrappers) if "__main__:" in p]
    objects = {**recipe.objects, **{name: recipe.load_object(name) for name in names}}
    with _pickle_unimportable_modules_by_value():
        specs = {name: _try_dump(_defer_entry_point(x)) for name, x in gym.registry.items()}
        if specs.get(source.env, b"") is None:
            return None
        constants = {key: _try_dump(value) for key, value in find_changed_constants().items()}
        return _try_dump((replace(recipe, objects=objects, owns_process=True), specs, constants))


def load_recipe(data: bytes) -> EnvRecipe:
    """Also register the sender's ids, and set the constants that it has changed."""
    warnings.filterwarnings("ignore", ".*Overriding environment")  # as their modules load again
    with wrap_user_errors("Loading the environment in a worker process (see --isolation)"):
        recipe, specs, constants = cloudpickle.loads(data)
    for env_id, spec in specs.items():
        with suppress(Exception):  # it matters only if it is made, which then names the id
            gym.registry[env_id] = cloudpickle.loads(spec)
    for key, value in constants.items():
        with suppress(Exception):  # it has no pickle, or its module is none of the environment's
            set_constant(key, cloudpickle.loads(value))
    return recipe  # type: ignore[no-any-return]


def _defer_entry_point(spec: Any) -> Any:
    """So that a worker imports only the modules of the ids that it makes."""
    if not callable(spec.entry_point):
        return spec
    if (data := _try_dump(spec.entry_point)) is None:
        return spec
    return replace(spec, entry_point=partial(_call_pickled, data), vector_entry_point=None)


def _call_pickled(data: bytes, /, **arguments: Any) -> Any:
    return cloudpickle.loads(data)(**arguments)


def _try_dump(value: Any) -> bytes | None:
    with suppress(Exception):  # an object's own `__reduce__` may raise anything
        return bytes(cloudpickle.dumps(value))
    return None


@contextmanager
def _pickle_unimportable_modules_by_value() -> Iterator[None]:
    """Such a module was loaded from a path, or from a directory that has left `sys.path`."""
    known = {"__main__", *sys.stdlib_module_names, *cloudpickle.list_registry_pickle_by_value()}
    modules = [
        module
        for name, module in [*sys.modules.items()]
        if "." not in name and name not in known
        if type(module) is ModuleType and module.__name__ == name
        if not any(finder.find_spec(name, None) for finder in sys.meta_path)
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
