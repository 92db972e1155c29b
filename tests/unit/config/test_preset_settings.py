import pytest

from rlhf.config.resolution import resolve_settings
from rlhf.config.tasks import find_task
from rlhf.envs.mujoco.presets import MUJOCO_TASKS
from rlhf.envs.registry import TASKS

BODY_SETTINGS = {"steps", "clip_seconds", "restart_seconds", "first_restart_seconds"}


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("options", [{"algo": "a2c"}, {"recipe": "paper"}, {}])
def test_every_preset_has_valid_settings(name, options):
    assert resolve_settings(TASKS[name], options).model_dump().items() >= options.items()


@pytest.mark.parametrize("options", [{}, {"algo": "ppo"}, {"algo": "a2c"}])
def test_robots_and_continuous_tasks_share_their_learning_settings(options):
    first, *others = (
        resolve_settings(task, options | {"steps": 10**6}).model_dump(exclude=BODY_SETTINGS)
        for task in [*MUJOCO_TASKS, find_task("Pendulum-v1")]
    )
    assert first["reward_network"] == "additive" and all(other == first for other in others)


@pytest.mark.parametrize(
    ("options", "algo", "network"),
    [
        ({}, "sac", "additive"),
        ({"learning_rate": 0.01}, "sac", "additive"),
        ({"ppo_clip": 0.1}, "ppo", "additive"),
        ({"noise_memory": 0.9}, "ppo", "additive"),
        ({"epochs": 3, "algo": "trpo"}, "trpo", "additive"),
        ({"sparsity": 0.1}, "sac", "auto"),
        ({"recipe": "paper"}, "trpo", "auto"),
    ],
)
def test_named_setting_selects_the_algorithm_and_network_that_use_it(options, algo, network):
    settings = resolve_settings(TASKS["hopper"], options)
    assert (settings.algo, settings.reward_network) == (algo, network)
