"""Commands and settings that read text files in various encodings."""

from pathlib import Path

import pytest

from rlhf.config.resolution import merge_config
from rlhf.config.tasks import find_task
from rlhf.experiments import grid

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def write_file(name, text, encoding):
    Path(name).write_text(text, encoding=encoding, newline="\r\n")
    return Path(name)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_consent_and_instructions_are_decoded(stored, run_json, encoding):
    text = "Dr. Müller pays 5 €.\nPress “Agree”."
    write_file("terms.txt", text, encoding)
    terms = run_json("study", "set", "run", "--consent=terms.txt", "--instructions=terms.txt")
    assert terms["consent"] == terms["instructions"] == text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_config_task_and_sweep_files_are_decoded(encoding):
    config = write_file("config.toml", "# Müller's run\nseed = 3\n", encoding)
    task = write_file("task.toml", 'env = "CartPole-v1"\ngoal = "Übe."\n', encoding)
    sweep = write_file("sweep.toml", 'task = "ant"\nrater = "oracle"\ngoal = "Übe."\n', encoding)
    assert merge_config({}, config) == {"seed": 3}
    assert find_task(task).goal == grid.expand_sweep_file(sweep)[0].options["goal"] == "Übe."
