"""The examples in docs/your-environment.md."""

import re
import shlex
from pathlib import Path

import pytest

from rlhf.config.tasks import find_task
from tests.support.paths import ROOT
from tests.support.settings import format_flags
from tests.support.toy_envs import (
    SMALL_SETTINGS,
    copy_examples,
)
from tests.support.video import decode_video

GUIDE = (ROOT / "docs" / "your-environment.md").read_text()


@pytest.fixture(autouse=True)
def example_modules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_examples()
    monkeypatch.syspath_prepend(tmp_path)


def extract_code_block(language):
    return GUIDE.split(f"```{language}")[1].split("```")[0]


def test_python_example_learns_task():
    exec(extract_code_block("python"), namespace := {})
    assert namespace["score"] > 15  # a random policy scores 6; rounding differs between CPUs


def test_task_file_example_loads_and_misspelled_keys_get_suggestions(run_cli):
    Path("boat.toml").write_text(toml := extract_code_block("toml"))
    task = find_task("boat.toml")
    assert (task.count_steps(100), task.extra_settings["labels"]) == (45, 300)
    for key, misspelled_key in ("hold", "holt"), ("labels", "lables"):
        Path("boat.toml").write_text(toml.replace(key, misspelled_key))
        assert f"Did you mean '{key}'?" in run_cli("train", "boat.toml")[2]


def test_shell_examples_succeed(run_cli):
    for line in re.findall("^rlhf (.*)", GUIDE, re.MULTILINE):
        flags = (
            ["--rater=oracle", *format_flags(SMALL_SETTINGS)] if line.startswith("train") else []
        )
        assert run_cli(*shlex.split(line), *flags)[0] == 0
    for name in "boat.mp4", "Harbour-v0-sample.mp4":
        assert decode_video(Path(name).read_bytes())[0].shape[1:] == (480, 480, 3)
