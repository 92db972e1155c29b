"""Validation of the output path of `rlhf video`."""

import os
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("create_path", "cause"),
    [
        (Path.touch, "--force"),
        (os.mkfifo, "--force"),
        (lambda path: path.symlink_to("missing.mp4"), "--force"),
        (Path.mkdir, "is a directory"),
    ],
)
def test_video_rejects_existing_path_before_loading_run(run_cli, create_path, cause):
    create_path(Path("agent.mp4"))
    code, _, errors = run_cli("video", "run", "agent.mp4")
    assert code == 1 and cause in errors
