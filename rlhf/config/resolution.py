"""How a run's settings are layered: defaults, task, algorithm, recipe, file, then options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlhf.config import defaults
from rlhf.core.errors import UserError
from rlhf.core.settings import MIN_CLIP_LENGTHS, Settings, validate_settings
from rlhf.core.text_files import normalize_settings, read_toml
from rlhf.envs.base import Task

_MAX_ROLLOUT_STEPS = 2**20
_MAX_IMAGE_STEPS = 2**15  # in memory at once, at up to 150 kB each
_MAX_WARMUP_SHARE = 0.1


def merge_config(options: Mapping[str, Any], config: str | Path | None) -> dict[str, Any]:
    """Return `options` over the settings of the TOML file `config`."""
    from_file = normalize_settings(read_toml(Path(config)), Path(config)) if config else {}
    return {**from_file, **options}


def resolve_settings(task: Task, options: Mapping[str, Any]) -> Settings:
    """Return all of a run's settings, or raise `UserError` if they cannot work on `task`."""
    given = {**task.extra_settings, **options}
    if validate_settings(given).recipe == "paper":
        given = {**defaults.PAPER_SETTINGS[task.family], **given}
    base = choose_base_settings(task, given)
    chosen, algorithms = validate_settings(base | given), defaults.ALGORITHM_SETTINGS[task.family]
    if chosen.algo not in algorithms:
        raise UserError(
            f"{task.name} cannot use {chosen.algo.upper()}. It takes --algo "
            f"{' or '.join(algorithms)}."
        )
    base |= algorithms[chosen.algo] | defaults.NETWORK_SETTINGS.get(chosen.reward_network, {})
    if task.default_settings.get("algo") == chosen.algo:  # the task's own are for that algorithm
        base |= task.default_settings
    elif task.family == "continuous" and not chosen.is_off_policy:
        base["steps"] = round(defaults.ON_POLICY_STEP_FACTOR * base["steps"])
    if chosen.has_initial_skill:
        base |= defaults.SKILLED_SETTINGS[chosen.algo]
    settings = validate_settings(base | given)
    derived = _derive_defaults(task, settings)
    settings = settings.model_copy(update={k: v for k, v in derived.items() if k not in given})
    _validate_for_task(task, settings)
    return settings


def choose_base_settings(task: Task, given: Mapping[str, Any] = {}) -> dict[str, Any]:
    """Return the task's defaults, with an algorithm and a network that use the `given` settings."""
    if task.family != "continuous":
        return {**task.default_settings}
    base = {**defaults.CONTINUOUS_SETTINGS, **task.default_settings}
    if given.keys() & defaults.ON_POLICY_SETTINGS:
        base["algo"] = "ppo"
    if given.keys() & defaults.MLP_SETTINGS:
        base["reward_network"] = "auto"
    return base


def _derive_defaults(task: Task, settings: Settings) -> dict[str, Any]:
    # The warm-up must not use up a short run.
    recorded_share = task.count_recorded_envs(settings) / settings.envs
    max_first_steps = max(1, int(_MAX_WARMUP_SHARE * settings.steps * recorded_share))
    return {
        "restart_seconds": max(settings.restart_seconds, settings.clip_seconds),
        "first_steps": min(settings.first_steps, max_first_steps),
    }


def _validate_for_task(task: Task, settings: Settings) -> None:
    if settings.vec_normalize != "none" and settings.initial_policy == "none":
        raise UserError(
            "--vec-normalize names the statistics of an --initial-policy. Give that too."
        )
    clip_steps = task.count_steps(settings.clip_seconds)
    if task.has_images:
        _validate_memory(settings, clip_steps)
    elif clip_steps > task.count_steps(settings.restart_seconds):
        raise UserError(
            f"A clip of {settings.clip_seconds:g} s does not fit in a training episode of "
            f"{settings.restart_seconds:g} s. Lower clip_seconds or raise restart_seconds."
        )
    if settings.envs * settings.rollout_steps > _MAX_ROLLOUT_STEPS:
        raise UserError(
            f"envs times rollout_steps may be at most {_MAX_ROLLOUT_STEPS:,}. Lower either."
        )


def _validate_memory(s: Settings, clip_steps: int) -> None:
    step_counts = {
        "recent_steps": s.recent_steps,
        "first_steps": s.first_steps,
        "envs and rollout_steps": s.envs * s.rollout_steps,
        "fit_batch and clip_seconds": s.fit_batch * 2 * clip_steps,
        "filmed and clip_seconds": min(s.filmed, s.envs) * MIN_CLIP_LENGTHS * clip_steps,
    }
    for names, count in step_counts.items():
        if count > _MAX_IMAGE_STEPS:
            raise UserError(
                f"{names} would hold {count:,} steps of images in memory, and the limit is "
                f"{_MAX_IMAGE_STEPS:,}. Use less."
            )
