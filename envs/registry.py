"""The presets, by name."""

import re
from dataclasses import replace
from importlib import import_module

import gymnasium as gym

from rlhf.core.errors import UserError, format_suggestion
from rlhf.envs.atari.presets import ATARI_TASKS, make_unmasked_task
from rlhf.envs.base import Task
from rlhf.envs.mujoco.presets import MUJOCO_TASKS

TASKS: dict[str, Task] = {task.name: task for task in [*MUJOCO_TASKS, *ATARI_TASKS]}


def is_preset(name: str) -> bool:
    return name in TASKS or _convert_atari_id(name).upper().startswith("ALE/")


def get_preset(name: str) -> Task:
    """Return a preset, or any of ale-py's games in any letter case, with or without a version."""
    if name in TASKS:
        return TASKS[name]
    if not is_preset(name):
        hint = format_suggestion(name, TASKS)
        raise UserError(f"There is no task {name!r}.{hint} `rlhf tasks` lists them.")
    import_module("ale_py")  # registers the games
    name = _convert_atari_id(name)
    env_ids = {env_id.lower(): env_id for env_id in gym.registry if env_id.startswith("ALE/")}
    env_id = env_ids.get(name.lower()) or env_ids.get(f"{name.lower()}-v5")
    if env_id is None:
        hint = format_suggestion(name, env_ids.values())
        raise UserError(f"There is no Atari game {name!r}.{hint} Ids look like ALE/Boxing-v5.")
    preset = next((task for task in ATARI_TASKS if task.env_id == env_id), None)
    return replace(preset, name=env_id) if preset else make_unmasked_task(env_id)


def _convert_atari_id(name: str) -> str:
    """Return the ALE/ id for an old one, such as PongNoFrameskip-v4. Others stay as they are."""
    env_id = name.removeprefix("ale_py:")
    if match := re.fullmatch(r"([A-Z][A-Za-z]+?)(NoFrameskip|Deterministic)?-v[04]", env_id):
        if env_id not in gym.registry:
            import_module("ale_py")
        spec = gym.registry.get(env_id)  # a user may have registered that id
        is_game = str(spec.entry_point).startswith("ale_py") if spec else bool(match[2])
        if is_game and (current_id := f"ALE/{match[1]}-v5") in gym.registry:
            return current_id
    return env_id if env_id.startswith("ALE/") else name
