"""Running `rlhf` in a subprocess."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.polling import wait_until


def rlhf_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "rlhf", *map(str, arguments)]


def has_exited(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Command:
    """An `rlhf` subprocess whose output goes to a file."""

    def __init__(self, arguments, output):
        self._output = Path(output)
        with self._output.open("w") as file:
            self.process = psutil.Popen(rlhf_command(*arguments), stdout=file, stderr=file)

    @property
    def output(self):
        return self._output.read_text()

    @property
    def link(self):
        return wait_until(lambda: re.search(r"(http\S+)\n", self.output))[1]

    def wait(self):
        return self.process.wait(timeout=120)
