"""Precedence, config files and the reference page of settings."""

from dataclasses import replace
from pathlib import Path

import pytest

from rlhf import UserError
from rlhf.cli.flags import get_group
from rlhf.config.resolution import merge_config, resolve_settings
from rlhf.core.settings import Settings
from rlhf.envs.registry import TASKS
from tests.support.paths import ROOT

REFERENCE = ROOT / "docs" / "settings.md"


def resolve_config(text, **options):
    Path("run.toml").write_bytes(text.encode())
    return resolve_settings(TASKS["swimmer"], merge_config(options, "run.toml"))


def test_precedence_is_options_then_file_then_recipe_then_task():
    settings = resolve_config('recipe = "paper"\nwarmup = 0.5\nseed = 1', seed=2)
    assert (settings.seed, settings.warmup, settings.gae_lambda) == (2, 0.5, 0.97)
    assert settings.restart_seconds == TASKS["swimmer"].default_settings["restart_seconds"]


def test_paper_recipe_matches_published_hyperparameters():
    s = resolve_settings(TASKS["cheetah"], {"recipe": "paper"})
    assert (s.algo, s.gamma, s.gae_lambda, s.members, s.adaptive_l2) == (
        "trpo",
        0.995,
        0.97,
        3,
        True,
    )
    assert (s.rater_error, s.length_power, s.reward_spread) == (0.1, 0, 1)
    assert (s.select, s.candidates, s.warmup, s.clip_seconds) == ("variance", 10, 0.25, 1.5)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffrater = "oracle"\r\nclip_seconds = 2.0\r\nsteps = 1000000\r\n',
        "# My run\n\nRater = 'Oracle'\n\nclip-seconds = '2'\nSTEPS = 1e6",
    ],
)
def test_config_encoding_and_key_spelling_are_normalized(text):
    assert resolve_config(text) == resolve_config(
        'rater = "oracle"\nclip_seconds = 2.0\nsteps = 1_000_000'
    )


def test_true_reward_accepts_toml_boolean():
    assert resolve_config("reward = true").reward == "true"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lables = 3", "Did you mean 'labels'"),
        ("labels = 1.5", "labels cannot be 1.5"),
        ("labels = true", "labels cannot be 'true'"),
        ("seed = 1\nrater = oracle", "line 2"),
        ("seed = 1\nSeed = 2", "twice"),
        ("[run]\nseed = 1", "no setting 'run'"),
        ("seed = " + "[" * 5000, "not TOML"),
        ("seed = 0x" + "f" * 5000, "not TOML"),
        ("#" * 200_000, "over 100,000 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_config_is_rejected_with_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        resolve_config(text)


def test_reference_page_matches_settings():
    robot = resolve_settings(replace(TASKS["hopper"], default_settings={"steps": 10**6}), {})
    rows = []
    for name, field in Settings.model_fields.items():
        if not field.description:
            continue
        override = "" if (value := getattr(robot, name)) == field.default else value
        cells = get_group(field), f"`{name}`", field.default, override, field.description
        rows.append(f"| {' | '.join(map(str, cells))} |")
    table = "\n".join(rows)
    assert table in REFERENCE.read_text(), f"docs/settings.md should contain:\n{table}"


def test_training_episode_length_increases_and_fits_clip():
    default, long_clips = (
        resolve_settings(TASKS["walker"], options) for options in ({}, {"clip_seconds": 5})
    )
    step_counts = [0, default.steps // 2, default.steps, 2 * default.steps]
    assert [default.get_restart_seconds(steps) for steps in step_counts] == [1.5, 1.875, 3, 3]
    assert {long_clips.get_restart_seconds(steps) for steps in step_counts} == {5}
