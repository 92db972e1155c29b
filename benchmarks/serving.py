"""Running a command that serves pages."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import rlhf_command


@contextmanager
def run_server(db: Path, *arguments: object) -> Iterator[str]:
    """Run an `rlhf` command that serves pages, and yield its entry URL."""
    log = db.with_suffix(".db.log")
    command = rlhf_command(*arguments, "--db", db, "--no-browser", "--port", 0)
    with log.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        try:
            while not (link := re.search(r"(http\S+)\n", log.read_text())):
                assert process.poll() is None, "the command ended before it printed a link"
                time.sleep(0.05)
            yield link[1]
        finally:
            process.terminate()
