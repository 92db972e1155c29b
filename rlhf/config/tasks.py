"""The task that a user names, and the one that a stored run was made with."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlhf.core.errors import UserError, format_suggestion
from rlhf.core.settings import validate_model, validate_settings
from rlhf.core.task_spec import UNIMPORTABLE_FACTORY, TaskSource, TaskSpec
from rlhf.core.text_files import normalize_settings, read_toml
from rlhf.core.user_code import find_import_path
from rlhf.envs.base import Task, TaskEnv
from rlhf.envs.custom.inspection import Inspector, inspect_recipe
from rlhf.envs.custom.recipe import AnyEnv, EnvRecipe
from rlhf.envs.custom.sb3_vec_env import is_vec_env
from rlhf.envs.custom.task import CustomTask, build_custom_task
from rlhf.envs.dataset.episodes import locate_dataset
from rlhf.envs.dataset.task import build_dataset_task, inspect_dataset
from rlhf.envs.registry import TASKS, get_preset, is_preset
from rlhf.envs.suites import find_suite
from rlhf.storage.repositories.runs import Run

# A preset, Gymnasium id or task file; a function that makes an environment; or an environment.
TaskReference = str | Path | TaskSource | Callable[[], Any] | AnyEnv


def find_task(reference: TaskReference, options: Mapping[str, Any] = {}) -> Task:
    """Return the task that a user names. Their environment is made once, to inspect it.

    Of `options`, the settings `isolation` and `env_timeout` apply.
    """
    if isinstance(reference, str) and is_preset(reference):
        return get_preset(reference)
    return _inspect_reference(reference, options)


def make_env(task: TaskReference, render_mode: str | None = None, sticky: float = 0.0) -> TaskEnv:
    """Return the environment that `rlhf eval` scores on, in this process.

    `sticky` is the probability that a game repeats its last action in a frame.
    """
    if isinstance(task, str) and is_preset(task):
        return get_preset(task).make_env(render_mode, sticky)
    env = Inspector(_make_recipe(task), render_mode).env
    env.task.validate_sticky(sticky)
    return env


def restore_task(name: str, spec: TaskSpec | None) -> Task:
    """Return a stored task, for rebuilding networks and rendering clips. No user code is loaded."""
    if spec and spec.source:
        return (build_dataset_task if spec.source.dataset else build_custom_task)(spec)
    return replace(get_preset(name), stored_spec=spec)


def load_task(run: Run, reference: TaskReference | None = None) -> Task:
    """Return a run's task, for making environments.

    `reference` names it again, as an imported run or an unimportable factory needs.
    """
    stored, settings = restore_task(run.task, run.task_spec), run.settings
    if reference is None and run.task_spec and run.task_spec.names_code and not run.trusted:
        kind = f"code ({run.task}) that is not run"
        if not stored.has_simulator:
            kind = f"a dataset ({run.task}) that is not read"
        raise UserError(
            f"{run.name!r} was imported, and names {kind} unless "
            "you name it too, as in `rlhf resume RUN --task TASK`."
        )
    if not (source := stored.source):
        if reference is not None:
            validate_compatibility(run, find_task(reference))
        return stored
    if not stored.has_simulator:
        return _load_dataset_task(run, stored.spec, reference)
    spec, recipe = stored.spec, EnvRecipe(source, stored.spec.directory)
    if reference is not None:
        named = _inspect_reference(reference, dict(settings))
        validate_compatibility(run, adopt_encoding(named, run))
        for key in "arguments", "wrappers", "script":  # only the environment may have moved
            if (value := getattr(source, key)) != getattr(named.recipe.source, key):
                raise UserError(f"{run.name!r} has {key} = {value!r}. Give that in a task file.")
        source = source.model_copy(
            update=named.recipe.source.model_dump(include={"env", "factory"})
        )
        moved = {k: v for k, v in named.spec if k in ("directory", "env_count", "is_vector_env")}
        spec = spec.model_copy(update=moved | {"source": source})
        recipe = replace(named.recipe, source=source)
    recipe = replace(recipe, in_process=settings.isolation == "none")
    return build_custom_task(spec, recipe, settings.env_timeout)


def adopt_encoding(task: Task, run: Run) -> Task:
    """Return `task` with the run's readings and scales, so that their clips and networks agree."""
    return task.adopt_encoding(run.task_spec) if run.task_spec else task


def validate_compatibility(run: Run, task: Task) -> None:
    """Raise `UserError` unless the run's clips and networks mean the same in `task`."""
    tasks = restore_task(run.task, run.task_spec), task
    with_timing = all(each.has_simulated_timing for each in tasks)
    stored, given = (_describe_task(each, with_timing) for each in tasks)
    for name, value in stored.items():
        if value != given.get(name):
            raise UserError(
                f"{run.name!r} ({run.task}) does not fit {task.name}: its {name} is {value}, not "
                f"{given.get(name)}."
            )


def replace_goal(task: Task, goal: str | None) -> Task:
    if goal is None:
        return task
    return replace(task, goal=validate_model(TaskSource, {"goal": goal.strip()}).goal)


def read_task_file(reference: str) -> TaskSource | None:
    """Return None unless `reference` ends in .toml."""
    if not reference.lower().endswith(".toml"):
        return None
    values = read_toml(path := Path(reference))
    if isinstance(settings := values.get("settings"), dict):
        values["settings"] = normalize_settings(settings, path)
        validate_settings(values["settings"])
    if (dataset := values.get("dataset")) and isinstance(dataset, str):
        beside = path.parent / dataset
        values["dataset"] = str(locate_dataset(beside if os.path.isdir(beside) else dataset))  # noqa: PTH112
    return validate_model(TaskSource, values)


def name_dataset(dataset: Any, env: str | None = None, fps: float | None = None) -> TaskReference:
    """Return the task of a Minari id, directory or object, or of a task file that names one."""
    if isinstance(dataset, str | Path) and (source := read_task_file(str(dataset))):
        if not source.dataset or env or fps:
            raise UserError(f'{dataset} must have dataset = "...", and hold any env or fps itself.')
        return dataset
    values = {"dataset": str(locate_dataset(dataset)), "fps": fps}
    return validate_model(TaskSource, values | {"env": _validate_env_id(env) if env else ""})


def _load_dataset_task(run: Run, spec: TaskSpec, reference: TaskReference | None) -> Task:
    """A dataset may have moved. An imported run's environment is dropped if it names code."""
    source = spec.source
    assert source
    if reference is not None:
        recipe = _make_recipe(
            reference if isinstance(reference, TaskSource) else name_dataset(reference)
        )
        keys, names_env = {"dataset"}, recipe.source.env or recipe.source.factory
        if names_env or (not run.trusted and source.model_copy(update={"dataset": ""}).names_code):
            keys |= {"env", "factory", "arguments", "wrappers", "script"}
        if names_env or not run.trusted:
            spec = spec.model_copy(update={"directory": recipe.directory})
        source = source.model_copy(update=recipe.source.model_dump(include=keys))
    recipe = EnvRecipe(source, spec.directory, in_process=run.settings.isolation == "none")
    spec = spec.model_copy(update={"source": source})
    return build_dataset_task(spec, recipe, run.settings.env_timeout)


def _inspect_reference(reference: TaskReference, options: Mapping[str, Any]) -> CustomTask:
    recipe = _make_recipe(reference)
    given = {**recipe.source.settings, **options}
    settings = validate_settings({k: given[k] for k in given.keys() & {"isolation", "env_timeout"}})
    recipe = replace(recipe, in_process=settings.isolation == "none")
    inspect = inspect_dataset if recipe.source.dataset else inspect_recipe
    return inspect(recipe, settings.env_timeout)


def _make_recipe(reference: TaskReference) -> EnvRecipe:
    if isinstance(reference, TaskSource):
        return EnvRecipe(reference)
    if isinstance(reference, gym.Env | gym.vector.VectorEnv) or is_vec_env(reference):
        return EnvRecipe(TaskSource(factory=UNIMPORTABLE_FACTORY), instance=reference)
    if callable(reference):
        path = find_import_path(reference) or UNIMPORTABLE_FACTORY
        return EnvRecipe(TaskSource(factory=path), objects={path: reference})
    if not isinstance(reference, str | Path):
        raise UserError(
            "A task is a name, a function that makes an environment, a gymnasium.Env or a "
            f"gymnasium.vector.VectorEnv, and not a {type(reference).__name__}."
        )
    if source := read_task_file(name := str(reference)):
        return EnvRecipe(source, str(Path(name).resolve().parent) if source.names_code else "")
    return EnvRecipe(TaskSource(env=_validate_env_id(name)))


def _describe_task(task: Task, with_timing: bool) -> dict[str, Any]:
    simulator = "a user's own" if task.source else task.env_id
    timing = {"step in seconds": round(task.decision_seconds, 9)} if with_timing else {}
    return task.spaces.describe() | timing | {"simulator": simulator}


def _validate_env_id(name: str) -> str:
    if name.partition(":")[0].endswith(".py"):
        raise UserError("Name a module as Python imports it, without .py, and then :Id.")
    unversioned = {env_id.rpartition("-v")[0] for env_id in gym.registry}
    if not (":" in name or name in gym.registry or name in unversioned or find_suite(name)):
        raise UserError(
            f"There is no task {name!r}.{format_suggestion(name, [*TASKS, *gym.registry])} `rlhf "
            "tasks` lists the presets; an environment of your own is named as module:Id."
        )
    return name
