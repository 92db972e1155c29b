"""Default settings of custom tasks."""

import pytest

from rlhf.config.resolution import resolve_settings
from rlhf.config.tasks import find_task


@pytest.mark.parametrize("name", ["HalfCheetah-v5", "Reacher-v5", "Pendulum-v1"])
def test_physical_task_is_not_taken_for_memoryless(name):
    assert resolve_settings(find_task(name), {}).reward_network == "additive"


@pytest.mark.parametrize(("steps", "expected"), [(400_000, 12_288), (50_000, 2500)])
def test_default_warmup_takes_at_most_a_tenth_of_the_steps(steps, expected):
    settings = resolve_settings(find_task("CartPole-v1"), {"steps": steps})
    assert settings.first_steps == expected
