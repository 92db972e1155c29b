"""Every command against a PostgreSQL URL."""

import re
from pathlib import Path

from tests.support.settings import TINY_FLAGS

COMMANDS = [
    *("resume run --labels=44", "runs", "tasks", "eval run", "video run run.mp4", "doctor"),
    *("compare run next --pairs=2", "study set run --quota=5", "study open run", "study show run"),
    *("raters add run --count=2", "raters exclude run rater-1", "raters forget run rater-2 --yes"),
    *("raters list run", "report", "export run out", "import out --name=copy", "backup copy.db"),
    "delete next --yes",
]


def test_every_command_works_on_postgresql_without_leaking_password(run_cli, postgres):
    url, all_output = postgres.create_database(), ""
    for command in [
        [
            "train",
            "reacher",
            "--name=run",
            "--rater=oracle",
            "--labels=40",
            "--steps=2048",
            *TINY_FLAGS,
        ],
        ["train", "reacher", "--name=next", "--branch-from=run", "--steps=1024"],
        *(line.split() for line in COMMANDS),
    ]:
        code, output, errors = run_cli(*command, "--db", url)
        assert code == 0, (command, errors)
        all_output += output + errors
    assert re.search(r"rlhf eval run --db postgresql://rlhf@127", all_output)
    files = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert postgres.password not in all_output and postgres.password.encode() not in files
