"""Pipes, locales and terminals."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

from rlhf.config.resolution import merge_config
from tests.support.processes import rlhf_command
from tests.support.settings import TINY_FLAGS
from tests.support.stored_run import StoredRun

QUICK_FLAGS = ["--rater=oracle", "--labels=4", "--steps=1024", *TINY_FLAGS]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def test_config_is_read_from_pipe():
    with subprocess.Popen(["echo", "seed = 3"], stdout=subprocess.PIPE) as writer:
        assert merge_config({}, f"/dev/fd/{writer.stdout.fileno()}") == {"seed": 3}


def test_non_ascii_text_is_preserved_under_ascii_locale():
    def run_command(*arguments):
        command = rlhf_command(*arguments, "--db=données.db")
        result = subprocess.run(command, capture_output=True, env=os.environ | ASCII_LOCALE)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    Path("tâche.toml").write_text('env = "CartPole-v1"', encoding="utf-8")
    options = "--name=Müller", "--goal=Übe.", "--first-steps=1", *QUICK_FLAGS
    assert "Run Müller: Übe." in run_command("train", "tâche.toml", *options)
    assert "Müller" in run_command("runs")
    assert json.loads(run_command("runs", "--json"))[0]["name"] == "Müller"


def test_unencodable_output_is_escaped(db):
    StoredRun(db, name="Müller")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"M\xfcller" in subprocess.check_output(rlhf_command("runs"), env=environment)


def test_terminal_shows_progress_bars():
    reader, terminal = pty.openpty()
    command = rlhf_command(
        "train", "reacher", "--rater=oracle", "--labels=5", "--steps=2048", *TINY_FLAGS
    )
    output = b""
    with subprocess.Popen(command, stdout=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(reader, 4096):
                output += chunk
    os.close(reader)
    assert "━".encode() in output and b"5 / 5" in output and b"Finished" in output
