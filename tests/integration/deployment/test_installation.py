"""Installing from a wheel and from a Git URL."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.http_client import HttpClient
from tests.support.paths import ROOT
from tests.support.polling import wait_until
from tests.support.settings import TINY_FLAGS

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE_FLAGS = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


@pytest.fixture
def checkout(tmp_path):
    """A Git repository with a copy of the working tree."""
    copy = tmp_path / "checkout"
    skipped = shutil.ignore_patterns(
        ".*", "__pycache__", "build", "benchmarks", "*.egg-info", "*.db"
    )
    shutil.copytree(ROOT, copy, symlinks=True, ignore=skipped)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.test"]
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "test", "--no-gpg-sign"]:
        subprocess.run(git + step, check=True)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_trains_beside_user_packages_of_same_names(checkout, tmp_path, source):
    requirement = f"git+{checkout.as_uri()}"
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE_FLAGS, checkout], check=True)
        [requirement] = tmp_path.glob("*.whl")
    venv.create("venv", symlinks=True)
    [packages] = (tmp_path / "venv").glob("lib/*/site-packages")
    # A plain path exposes this environment's libraries, but not its editable install of rlhf.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    install = [
        *PIP,
        "--python=venv/bin/python",
        "install",
        "--ignore-installed",
        *OFFLINE_FLAGS,
        requirement,
    ]
    subprocess.run(install, check=True)
    shutil.rmtree(checkout)
    assert {p.name for p in packages.iterdir() if p.is_dir() and not p.suffix} == {"rlhf"}

    for name in "envs", "storage", "labeling_ui":
        Path("project", name).mkdir(parents=True)
        Path("project", name, "__init__.py").write_text(
            "raise SystemExit('imported the user package')"
        )
    command = [tmp_path / "venv/bin/rlhf", "train", "reacher", "--labels=1", "--steps=2048"]
    command += ["--no-browser", *TINY_FLAGS]
    with subprocess.Popen(command, cwd="project", stdout=subprocess.PIPE, text=True) as trainer:
        try:
            client = HttpClient(
                next(m[0] for line in trainer.stdout if (m := re.search(r"http\S+", line)))
            )
            assert b"red dot" in client.get(".") and client.get("/static/rate.js")
            [pair] = wait_until(lambda: client.post("state")["pairs"])
            client.post("answer", pair=pair["id"], attempt=0, answer="left", seconds=1)
            assert b"ftyp" in client.get(wait_until(lambda: client.post("state")["result"]))
        finally:
            trainer.terminate()
    assert trainer.returncode == 0
