"""`train`, `label` and `resume`. Mistakes are refused here, before anything is stored.

torch is imported late, so that mistakes are reported and the rater's page opens before it loads.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from rich.console import Console

from rlhf.config.components import COMPONENT_KINDS, Components
from rlhf.config.resolution import choose_base_settings, merge_config, resolve_settings
from rlhf.config.tasks import (
    TaskReference,
    adopt_encoding,
    find_task,
    load_task,
    name_dataset,
    replace_goal,
)
from rlhf.core.address import Address, find_free_address, resolve_address
from rlhf.core.errors import UserError
from rlhf.core.runtime_options import RuntimeOptions
from rlhf.core.settings import (
    UNIMPORTABLE_PREFIX,
    Settings,
    is_user_component,
    validate_model,
    validate_settings,
)
from rlhf.core.task_spec import TaskSource
from rlhf.envs.base import Task
from rlhf.evaluation.summaries import RunSummary, summarize_run
from rlhf.runtime.services import WebServices
from rlhf.runtime.supervisor import make_console, supervise_run
from rlhf.storage.database import Database
from rlhf.storage.errors import DatabaseNotFoundError
from rlhf.storage.location import Location
from rlhf.storage.repositories import checkpoints, log_entries, raters, runs
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.storage.services import budget
from rlhf.storage.services.run_lock import RunLock
from rlhf.training.callbacks import validate_tensorboard
from rlhf.training.input_files import POLICY_OPTIONS, compute_input_digest, name_policy_options
from rlhf.training.progress import announce_if_slow
from rlhf.training.run_inputs import read_inputs
from rlhf.training.warm_start import (
    WarmStart,
    get_source_option,
    resolve_warm_start,
    validate_inheritance,
)

_LIBRARIES = ["rlhf-teach", "gymnasium", "numpy", "stable-baselines3", "torch", "mujoco", "ale-py"]


def train(
    task: TaskReference,
    *,
    goal: str | None = None,
    name: str | None = None,
    or_resume: bool = False,
    db: Location = None,
    config: str | Path | None = None,
    labels_from: str | None = None,
    reward_from: str | None = None,
    branch_from: str | None = None,
    **options: Any,
) -> RunSummary:
    """Start a run, and return its summary when it ends.

    `task` is a preset, a Gymnasium id, a task file, a function that makes an environment, or
    an environment or vector environment itself.
    `options` are the fields of `Settings` and `RuntimeOptions`. `rater`, `select`,
    `reward_network`, `reward_loss` and `prior_reward` may also be functions or classes,
    `initial_policy` any object with `predict`, and `demonstrations` a `MinariDataset`.

    Raises `UserError` for a mistake, and `KeyboardInterrupt` after saving on Ctrl-C.
    """
    runtime, options = _split_options(options)
    options = merge_config(options, config)
    with announce_if_slow(make_console(), "Loading the task"):
        resolved_task = replace_goal(find_task(task, options), goal)
    components = Components.from_options({**resolved_task.extra_settings, **options})
    given = {**resolved_task.extra_settings, **options}
    policy_options = {key: given[key] for key in POLICY_OPTIONS if key in given}
    options |= Components.from_options(options).names | name_policy_options(options)
    if "demonstrations" in components.given:  # a task file's is located too
        options["demonstrations"] = components.names["demonstrations"]
    inputs = {
        "goal": goal,
        "labels_from": labels_from,
        "reward_from": reward_from,
        "branch_from": branch_from,
    }
    if or_resume and (run := _find_matching_run(db, name, resolved_task, options, inputs)):
        # A warm start may have overridden a task file's components.
        names = components.names.items()
        named_again = {k: components.given[k] for k, v in names if v == getattr(run.settings, k)}
        named_again["task"] = task if resolved_task.source else None
        if run.settings.rater == UNIMPORTABLE_PREFIX:
            named_again["rater"] = components.given.get("rater")
        named_again |= policy_options | {"threads": options.get("threads")}
        return resume(run.name, db=db, **named_again, **dict(runtime))

    given_names = {*options}
    warm_start = _prepare_warm_start(db, resolved_task, inputs, components)
    if warm_start:
        resolved_task = adopt_encoding(resolved_task, warm_start.run)
        options = warm_start.merge_options(options)
    if not branch_from:
        options["input_digest"] = compute_input_digest(resolved_task.source, options)
    settings = resolve_settings(resolved_task, options)
    validate_inheritance(resolved_task, settings, warm_start)
    if warm_start:
        replace(components, trusted=warm_start.run.trusted).require_named(dict(settings))
        if goal is None and warm_start.run.task == resolved_task.name:
            resolved_task = replace_goal(resolved_task, warm_start.run.goal)
    if name is not None:
        runs.validate_run_name(name)
    _validate_run(resolved_task, settings, components, runtime)
    _validate_demonstrations(resolved_task, settings, is_new_agent=not branch_from)
    get_policy = cache(partial(_make_initial_policy, resolved_task, policy_options))
    if settings.initial_policy != "none" and not branch_from:
        options |= get_policy().suggest_settings(given)
    settings = resolve_settings(resolved_task.adapt_defaults(settings), options)
    services = _make_services(settings, runtime)
    versions, spec = {library: version(library) for library in _LIBRARIES}, resolved_task.spec
    with Database(db, create=True) as database:
        with database.write() as tx:
            run = runs.create_run(
                tx, name, resolved_task.name, resolved_task.goal, settings, versions, spec
            )
            if warm_start:
                warm_start.initialize_run(tx, run)
            flags = {"name": run.name, **inputs, **settings.model_dump(include=given_names)}
            argument = resolved_task.name if callable(task) else str(task)
            if isinstance(task, TaskSource):
                argument, flags = task.dataset, flags | {"env": task.env or None, "fps": task.fps}
            command = "train" if resolved_task.has_simulator else "label"
            log_entries.add_command(tx, run.id, command, argument, flags)
        lock = RunLock(database, run.id)
        return _execute_run(lock, resolved_task, components, runtime, services, db, get_policy)


def label(
    dataset: Any, *, env: str | None = None, fps: float | None = None, **options: Any
) -> RunSummary:
    """Start a run that fits a reward to comparisons of recorded clips, and trains no agent.

    `dataset` is a Minari id, directory or `MinariDataset`, or a task file that names one. `env`
    renders its episodes, and `fps` is its steps per second. `options` are those of `train`.
    """
    return train(name_dataset(dataset, env, fps), **options)


def resume(
    run: str,
    *,
    task: TaskReference | None = None,
    db: Location = None,
    labels: int | None = None,
    steps: int | None = None,
    threads: int | None = None,
    env_timeout: float | None = None,
    **options: Any,
) -> RunSummary:
    """Continue a run after any stop. `labels` and `steps` raise its totals.

    `task`, the components and `demonstrations` name again what could not be stored, has moved, or
    has been imported. `initial_policy` and `vec_normalize` are needed only by a run that stopped
    before its first checkpoint. The other `options` are the fields of `RuntimeOptions`.
    """
    policy_options = {key: options.pop(key) for key in POLICY_OPTIONS if key in options}
    components = Components.from_options(options)
    runtime = validate_model(
        RuntimeOptions, {k: v for k, v in options.items() if k not in COMPONENT_KINDS}
    )
    with Database(db) as database:
        with database.read() as tx:
            stored = runs.get_run_by_name(tx, run)
        changes = {"threads": threads, "env_timeout": env_timeout}
        changes = {key: value for key, value in changes.items() if value is not None}
        settings = (
            validate_settings(stored.settings.model_dump() | changes)
            if changes
            else stored.settings
        )
        named_task = None if task is None else load_task(replace(stored, settings=settings), task)
        renamed_settings = _rename_components(stored.settings, components)
        settings = renamed_settings.model_copy(update=settings.model_dump(include={*changes}))
        with database.write(stored.id) as tx:
            stored = runs.get_run(tx, stored.id)
            if not stored.trainer:
                # In one transaction, so that no name from an export becomes trusted.
                _store_renamed_components(tx, stored, renamed_settings)
                _update_trust(tx, stored, settings, components, named_task)
                if named_task and named_task.source:
                    runs.update_run(tx, stored.id, task_spec=named_task.spec.model_dump())
                if stored.status == "finished":  # unless its last checkpoint is damaged
                    checkpoints.rewind_run(tx, stored.id)
                stored = runs.get_run(tx, stored.id)
            if stored.status == "finished" and _is_same_budget(stored, labels, steps):
                make_console().print(f"{run} is finished. To go on, raise --labels or --steps.")
                return summarize_run(tx, stored)
            # Links that have been sent out must go on working.
            keeps_address = not runtime.helpers or (
                raters.has_guests(tx, stored) and not stored.trainer
            )
        resolved_task = named_task or load_task(replace(stored, settings=settings))
        components = replace(components, trusted=stored.trusted)
        _validate_run(resolved_task, settings, components, runtime)
        is_new_agent = not (stored.steps or stored.origin.startswith("branch_from"))
        _validate_demonstrations(resolved_task, settings, is_new_agent)
        get_policy = partial(_make_initial_policy, resolved_task, policy_options)
        services = _make_services(settings, runtime, stored.address, keeps_address)
        lock = _lock_and_increase_budget(database, stored, settings, labels, steps)
        return _execute_run(lock, resolved_task, components, runtime, services, db, get_policy)


def _split_options(options: dict[str, Any]) -> tuple[RuntimeOptions, dict[str, Any]]:
    """Return the runtime options, and the settings. A component of None is left out."""
    runtime = {key: value for key, value in options.items() if key in RuntimeOptions.model_fields}
    omitted = {
        *runtime,
        *(kind for kind in (*COMPONENT_KINDS, *POLICY_OPTIONS) if options.get(kind) is None),
    }
    return validate_model(RuntimeOptions, runtime), {
        k: v for k, v in options.items() if k not in omitted
    }


def _find_matching_run(
    db: Location, name: str | None, task: Task, options: dict[str, Any], inputs: dict[str, Any]
) -> runs.Run | None:
    """Return the run of that name, which must have been started with these settings and inputs."""
    if name is None:
        raise UserError("--or-resume needs the run's --name.")
    try:
        with Database(db) as database, database.read() as tx:
            if not (run := runs.find_run_by_name(tx, name)):
                return None
            run_inputs = read_inputs(tx, task.source, options | inputs)
    except DatabaseNotFoundError:
        return None
    given = validate_settings(options).model_dump(include={*options} - {"threads"}) | {
        "task": task.name
    }
    stored = run.settings.model_dump() | {"task": run.task}
    if stored["rater"] == UNIMPORTABLE_PREFIX and is_user_component(given.get("rater", "")):
        del given["rater"]  # up to 0.7.0, no rater function's name was stored
    changed = (f"{k} {stored[k]}, not {value}" for k, value in given.items() if stored[k] != value)
    if difference := next(changed, None) or run_inputs.find_difference(run):
        raise UserError(
            f"{name!r} was started with {difference}. Pick another --name, or continue it with "
            "`rlhf resume`."
        )
    return run


def _rename_components(settings: Settings, components: Components) -> Settings:
    """Return `settings` with the given components' names. Raises `UserError` if one cannot load."""
    renamed_settings = components.rename_settings(settings)
    for kind, name in components.names.items():
        components.load_component(kind, name)
    return renamed_settings


def _store_renamed_components(tx: sa.Connection, run: runs.Run, settings: Settings) -> None:
    """Store the renamed components. A renamed rater stays one rater, with its earlier answers."""
    if settings == run.settings:
        return
    rater = raters.find_rater(tx, run.id, run.settings.rater)
    if rater and rater.role == "synthetic" and not raters.find_rater(tx, run.id, settings.rater):
        raters.update_rater(tx, rater, name=settings.rater)
    runs.update_run(tx, run.id, settings=settings.model_dump())


def _update_trust(
    tx: sa.Connection,
    run: runs.Run,
    settings: Settings,
    components: Components,
    named_task: Task | None,
) -> None:
    """Mark an imported run as trusted once the caller has named all the code that it imports."""
    has_named_task = named_task or not (run.task_spec and run.task_spec.names_code)
    if not run.trusted and has_named_task and not components.find_unnamed(dict(settings)):
        runs.update_run(tx, run.id, trusted=True)


def _is_same_budget(run: runs.Run, labels: int | None, steps: int | None) -> bool:
    return labels in (None, run.schedule.labels) and steps in (None, run.schedule.steps)


def _lock_and_increase_budget(
    database: Database, run: runs.Run, settings: Settings, labels: int | None, steps: int | None
) -> RunLock:
    """Lock and rewind `run`, and store its budget and `settings`. A `UserError` unlocks it."""
    lock = RunLock(database, run.id)
    try:
        with lock.write() as tx:
            checkpoints.rewind_run(tx, run.id)
            budget.increase_budget(tx, run.id, labels, steps)
            runs.update_run(tx, run.id, settings=settings.model_dump())
            flags = {"labels": labels, "steps": steps}
            log_entries.add_command(tx, run.id, "resume", run.name, flags)
    except UserError:
        lock.release(run.status, run.activity)
        raise
    return lock


def _prepare_warm_start(
    db: Location, task: Task, inputs: dict[str, Any], components: Components
) -> WarmStart | None:
    if not (option := get_source_option(inputs)):
        return None
    with Database(db) as database:
        with database.read() as tx:
            warm_start = resolve_warm_start(tx, *option)
        warm_start = warm_start.adapt_to_task(adopt_encoding(task, warm_start.run))
        old, movable_kinds = warm_start.run.settings, []
        if warm_start.checkpoint and is_user_component(old.reward_network):
            movable_kinds.append("reward_network")
        if warm_start.kind == "branch_from" and old.demonstrations != "none":
            movable_kinds.append("demonstrations")
        moved = Components.from_options({k: components.given.get(k) for k in movable_kinds})
        warm_start = warm_start.replace_settings(moved.rename_settings(old))
        if not (warm_start.checkpoint and warm_start.kind == "reward_from"):
            return warm_start  # a branch refits as it trains
        from rlhf.evaluation.rewards import load_current_trainer
        from rlhf.networks.serialization import dump_parts

        components = replace(components, trusted=warm_start.run.trusted)
        trainer = load_current_trainer(
            database, warm_start.reference, warm_start.run, warm_start.checkpoint, components
        )
    return replace(
        warm_start, checkpoint=Checkpoint(0, dump_parts(trainer.parts), 0, trainer.label_set)
    )


def _validate_run(
    task: Task, settings: Settings, components: Components, runtime: RuntimeOptions
) -> None:
    """Defaults cannot fail, so they need not wait for torch."""
    components.validate(settings)
    with announce_if_slow(make_console(), "Trying the task"):
        task.validate(settings)
    if runtime.tensorboard:
        validate_tensorboard(runtime.tensorboard)
    if runtime.device != "auto":
        from rlhf.networks.devices import select_device

        select_device(runtime.device, task.has_images)
    if settings.reward_network not in ("auto", choose_base_settings(task).get("reward_network")):
        from rlhf.reward.factory import make_reward_trainer

        make_reward_trainer(task, settings, components)


def _validate_demonstrations(task: Task, settings: Settings, is_new_agent: bool) -> None:
    if settings.needs_demonstrations(is_new_agent):
        from rlhf.training.starting_point import Demonstrations

        Demonstrations(task, settings)


def _make_initial_policy(task: Task, policy_options: dict[str, Any]) -> Any:
    from rlhf.training.starting_point import InitialPolicy

    return InitialPolicy(task, policy_options)


def _make_services(
    settings: Settings,
    runtime: RuntimeOptions,
    previous: Address | None = None,
    keeps_address: bool = False,
) -> WebServices | None:
    """Without `keeps_address`, only the port of `previous` is reused, and only if it is free."""
    if not (settings.needs_person or (runtime.dashboard and runtime.helpers)):
        return None
    given = runtime.host, runtime.port, runtime.public_url, previous if keeps_address else None
    port = previous.port if previous else None
    address = find_free_address(*given, port) if runtime.helpers else resolve_address(*given)
    return WebServices(address, runtime.browser, settings.needs_person, runtime.helpers)


def _execute_run(
    lock: RunLock,
    task: Task,
    components: Components,
    runtime: RuntimeOptions,
    services: WebServices | None,
    db: Location,
    get_policy: Callable[[], Any],
) -> RunSummary:
    def run_trainer(console: Console, check_for_stop: Callable[[], None]) -> None:
        if task.source:
            for name, reading in task.spaces.describe_readings().items():
                console.print(f"  {name}: {reading}")
        with _pause_garbage_collection():
            import torch._dynamo  # noqa: F401  (the first optimizer imports it)

            from rlhf.training.assembly import train_run
        train_run(lock, task, components, runtime, console, check_for_stop, get_policy())

    db_flags = [] if db is None else ["--db", lock.db.name]
    supervise_run(lock, run_trainer, services, task.warning_message, db_flags)
    with lock.db.read() as tx:
        return summarize_run(tx, runs.get_run(tx, lock.run_id))


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Importing torch makes a million long-lived objects, which would be scanned repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
