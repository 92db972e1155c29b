"""The operating system that the product requires."""

import os
import sys

from rlhf.core.errors import UserError


def is_system_supported() -> bool:
    return sys.platform != "win32" and hasattr(os, "killpg")


def check_system() -> None:
    if not is_system_supported():
        raise UserError(
            "rlhf needs POSIX process groups, which native Windows lacks. Install and run it "
            "under WSL (`wsl --install`), Linux or macOS."
        )
