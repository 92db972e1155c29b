"""Sending MuJoCo's warnings to `logging`. Its own handler writes MUJOCO_LOG.TXT."""

import importlib.util
import logging
import sys
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from typing import Any


@cache
def redirect_mujoco_warnings() -> None:
    """Takes effect when MuJoCo is imported, which only some environments do."""
    for name in "mujoco", "absl":  # the second is dm_control's
        # The cheetah models give this warning at every construction.
        logging.getLogger(name).addFilter(lambda record: "settotalmass" not in record.getMessage())
    if mujoco := sys.modules.get("mujoco"):
        _set_handler(mujoco)
    else:
        sys.meta_path.insert(0, _ImportHook())


class _ImportHook(MetaPathFinder):
    _has_run = False

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != "mujoco" or self._has_run:
            return None
        self._has_run = True
        spec = importlib.util.find_spec(name)
        self._has_run = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_configure(module: Any) -> None:
                execute(module)
                _set_handler(module)

            spec.loader.exec_module = execute_and_configure  # type: ignore[method-assign]
        return spec


def _set_handler(mujoco: Any) -> None:
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").warning)
