"""What a worker process runs: it makes one object from a recipe, and calls its methods."""

import faulthandler
import os
import random
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.user_code import wrap_user_errors
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.custom.shipping import load_recipe

# Libraries that take seconds to import, and work in a process that forks after importing them.
PRELOADABLE_MODULES = "pandas", "stable_baselines3", "torch"


class WorkerSetup(NamedTuple):
    recipe: bytes
    working_directory: str
    environment: dict[str, str]
    path: list[str]
    argv: list[str]
    shows_warnings: bool


class Host:
    """Holds the object. `create` makes it as `function(recipe, *arguments)`."""

    def __init__(self, recipe: EnvRecipe) -> None:
        self._recipe = recipe
        self._target: Any = None

    def call_method(self, name: str, arguments: tuple[Any, ...]) -> Any:
        if name not in ("create", "close"):
            return getattr(self._target, name)(*arguments)
        target, self._target = self._target, None
        if target is not None:
            target.close()
        if name == "create":
            self._target = arguments[0](self._recipe, *arguments[1:])
        return [module for module in PRELOADABLE_MODULES if module in sys.modules]


def run_worker(descriptor: int, dump_descriptor: int) -> None:
    """Answer each call with (error message, result), until the connection closes."""
    for each in descriptor, dump_descriptor:
        os.set_inheritable(each, False)
    faulthandler.enable(dump_descriptor, all_threads=False)
    faulthandler.register(signal.SIGUSR1, dump_descriptor, all_threads=False)
    sys.stdout = sys.stderr  # which is not block-buffered
    connection, host = Connection(descriptor), None
    with suppress(EOFError, ConnectionError):
        _apply_setup(setup := connection.recv())
        while True:
            name, arguments = connection.recv()
            try:
                is_muted = name == "create" and not setup.shows_warnings
                with (
                    _mute_output() if is_muted else nullcontext(),
                    wrap_user_errors("The environment"),
                ):
                    host = host or Host(load_recipe(setup.recipe))
                    reply = "", host.call_method(name, arguments)
            except UserError as error:
                reply = str(error), None
            except SystemExit as error:
                reply = f"The environment called sys.exit({error.code!r}).", None
            connection.send(reply)
    if host:
        with suppress(UserError):
            host.call_method("close", ())


@contextmanager
def _mute_output() -> Iterator[None]:
    """What a package prints as it loads has been shown once already."""
    saved, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        redirect_output(null)
        yield
    finally:
        redirect_output(saved)


def redirect_output(descriptor: int) -> None:
    sys.stderr.flush()
    for stream in 1, 2:
        os.dup2(descriptor, stream)
    os.close(descriptor)


def _apply_setup(setup: WorkerSetup) -> None:
    os.chdir(setup.working_directory)
    os.environ.clear()
    os.environ.update(setup.environment)
    sys.path[:], sys.argv[:] = setup.path, setup.argv
    if not setup.shows_warnings:
        warnings.simplefilter("ignore")
    # Equal in every worker, so that what a module draws as it loads is the same for every copy.
    np.random.seed(0)
    random.seed(0)


if __name__ == "__main__":
    run_worker(*map(int, sys.argv[1:]))
