"""Third-party suites whose ids are found without naming the module that registers them."""

import re
from importlib import import_module
from typing import Any, NamedTuple

import gymnasium as gym

from rlhf.core.errors import UserError


class Suite(NamedTuple):
    pattern: str  # matches the start of its ids
    module: str
    requirement: str  # for pip
    step_limit_attribute: str = ""  # where its environments enforce a time limit themselves
    step_seconds_attribute: str = ""  # where their render_fps is not their step rate


_HIGHWAY_TASKS = (
    "highway|merge|roundabout|parking|intersection|racetrack|two-way|u-turn|exit|lane-keeping"
)
SUITES = [
    Suite(
        "dm_control/",
        "shimmy.dm_control_compatibility",
        '"shimmy[dm-control]"',
        "_step_limit",
        "dt",
    ),
    Suite(
        "(Fetch|Hand|AdroitHand)[A-Z]|(Point|Ant)Maze_|FrankaKitchen",
        "gymnasium_robotics",
        "gymnasium-robotics",
    ),
    Suite("Meta-World/", "metaworld", "--no-deps metaworld scipy"),  # it pins an older MuJoCo
    Suite("MiniGrid-|BabyAI-", "minigrid", "minigrid", "max_steps"),
    Suite(rf"({_HIGHWAY_TASKS})(-[a-z-]+)?-v\d", "highway_env", "highway-env"),
    Suite(r"ALE/|\w+NoFrameskip-v", "ale_py", "ale-py"),
]

_META_WORLD_ID = "Meta-World/MT1"


def find_suite(env_id: str) -> Suite | None:
    return next((suite for suite in SUITES if re.match(suite.pattern, env_id)), None)


def import_suite(env_id: str) -> None:
    """Import the module that registers `env_id`, or raise `UserError` with its install command."""
    if env_id not in gym.registry and (suite := find_suite(env_id)):
        try:
            import_module(suite.module)
        except ModuleNotFoundError as error:
            raise UserError(
                f"{env_id} needs the module {error.name}. Install it with: pip install "
                f"{suite.requirement}"
            ) from None


def expand_env_id(env_id: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the registered id and arguments. Meta-World takes its task as an argument."""
    if match := re.fullmatch(r"Meta-World/([a-z-]+-v\d)", env_id):
        # The seed fixes the task's 50 goals, which every copy must share.
        return _META_WORLD_ID, {"env_name": match[1], "seed": 0, **arguments}
    if env_id.endswith(_META_WORLD_ID) and "env_name" not in arguments:
        raise UserError(
            f"{_META_WORLD_ID} is a family of tasks. Name one, as in: rlhf train "
            "Meta-World/reach-v3"
        )
    return env_id, arguments
