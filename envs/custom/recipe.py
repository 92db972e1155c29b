"""Making a user's environment from its task file's keys, or from a Python object."""

import inspect
import random
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.task_spec import UNIMPORTABLE_FACTORY, TaskSource
from rlhf.core.user_code import add_working_directory_to_path, import_object, wrap_user_errors
from rlhf.envs.custom.mujoco_warnings import redirect_mujoco_warnings
from rlhf.envs.custom.sb3_vec_env import VecEnvAdapter, is_vec_env
from rlhf.envs.suites import expand_env_id, import_suite

AnyEnv = gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any]


@dataclass(frozen=True)
class EnvRecipe:
    source: TaskSource
    directory: str = ""  # of the task file
    objects: Mapping[str, Any] = field(default_factory=dict)  # by name; used instead of importing
    instance: Any = None  # one that the user made, and will close
    in_process: bool = False  # of the trainer, instead of a worker
    owns_process: bool = False  # true in a worker

    def make_env(self, render_mode: str | None, seed: int = 0) -> AnyEnv:
        """`seed` is for a constructor that draws from the global generators."""
        add_working_directory_to_path()
        if self.directory and self.directory not in sys.path:
            sys.path.append(self.directory)
        redirect_mujoco_warnings()
        with wrap_user_errors(f"Making {self.source.env or self.source.name}"):
            env = self._construct_env(render_mode, seed) if self.instance is None else self.instance
            env = VecEnvAdapter(env) if is_vec_env(env) else _convert_legacy_env(env)
            if isinstance(env, gym.Env):
                _accept_reset_arguments(env.unwrapped)
                if render_mode:
                    _apply_render_mode(env.unwrapped, render_mode)
            for wrapper in self.source.wrappers:
                env = self.load_object(wrapper)(env)
        if not isinstance(env, gym.Env | gym.vector.VectorEnv):
            raise UserError(
                f"{self.source.name} gave a {type(env).__name__}, not a gymnasium.Env or a "
                "gymnasium.vector.VectorEnv."
            )
        return env

    def close_env(self, env: AnyEnv) -> None:
        if self.instance is None:
            with wrap_user_errors("The environment's close"):
                env.close()

    def load_object(self, path: str) -> Any:
        if path == UNIMPORTABLE_FACTORY and path not in self.objects:
            raise UserError(
                "This run's environment came from a Python function. Pass it again as task=."
            )
        return self.objects[path] if path in self.objects else import_object(path)

    def seed_globals(self, seed: int) -> None:
        """Seed the global generators, on which many environments draw, unless others use them."""
        if self.owns_process:
            random.seed(seed)
            np.random.seed(seed % 2**32)
            if torch := sys.modules.get("torch"):
                torch.default_generator.manual_seed(seed)

    def _construct_env(self, render_mode: str | None, seed: int) -> Any:
        source = self.source
        arguments = {key: self._resolve_paths(value) for key, value in source.arguments.items()}
        make: Callable[..., Any]
        if source.env:
            env_id, arguments = expand_env_id(source.env, arguments)
            if ":" in env_id:
                import_object(f"{env_id.partition(':')[0]}:")
            import_suite(env_id)
            limit: dict[str, Any] = {"max_episode_steps": -1} if source.episode_seconds else {}
            make = partial(gym.make, env_id, disable_env_checker=True, **limit)
        else:
            make = self.load_object(source.factory)
        self.seed_globals(seed)
        mode: dict[str, Any] = {"render_mode": render_mode}
        if render_mode and (source.env or "render_mode" in inspect.signature(make).parameters):
            try:
                return make(**arguments | mode)
            except TypeError as error:
                if "render_mode" not in str(error):  # one that takes no mode may still render
                    raise
        return make(**arguments)

    def _resolve_paths(self, value: Any) -> Any:
        """Make a string absolute if it looks like a path, and exists beside the task file."""
        if isinstance(value, dict):
            return {key: self._resolve_paths(part) for key, part in value.items()}
        if isinstance(value, list):
            return [*map(self._resolve_paths, value)]
        if self.directory and isinstance(value, str) and ("/" in value or Path(value).suffix):
            path = Path(self.directory, value)
            if len(value) < 256 and path.exists():
                return str(path) + "/" * value.endswith("/")
        return value


def _apply_render_mode(env: Any, render_mode: str) -> None:
    """For an environment that was made without one, or whose `render` takes it as an argument."""
    if env.render_mode is None:
        with suppress(AttributeError):  # a read-only property
            env.render_mode = render_mode
    if "mode" in inspect.signature(env.render).parameters:
        env.render = partial(env.render, mode=render_mode)


def _accept_reset_arguments(env: gym.Env[Any, Any]) -> None:
    """Gymnasium's wrappers pass `seed` and `options`, which many a `reset` does not take."""
    reset = env.reset
    parameters = inspect.signature(reset).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if takes_any or parameters.keys() >= {"seed", "options"}:
        return

    def reset_leniently(*, seed: int | None = None, options: Any = None) -> Any:
        if "seed" not in parameters:
            gym.Env.reset(env, seed=seed)
        given: dict[str, Any] = {"seed": seed, "options": options}
        return reset(**{name: given[name] for name in given if name in parameters})

    env.reset = reset_leniently  # type: ignore[method-assign]


def _convert_legacy_env(env: Any) -> Any:
    """Adapt an environment of OpenAI Gym through shimmy, as stable-baselines3 does."""
    legacy_gym = sys.modules.get("gym")
    if isinstance(env, gym.Env) or not (legacy_gym and isinstance(env, legacy_gym.Env)):
        return env
    version = 26 if "seed" in inspect.signature(env.unwrapped.reset).parameters else 21
    return import_object(f"shimmy:GymV{version}CompatibilityV0")(env=env)
