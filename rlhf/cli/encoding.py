"""The text encoding of the command's arguments and output."""

import os
import sys

from rlhf.core.errors import UserError
from rlhf.core.text import escape_unencodable_output


def configure_encoding() -> None:
    """Restart in UTF-8 mode under an ASCII locale, and escape output that cannot be encoded."""
    if sys.getfilesystemencoding() == "ascii":
        # Python fixes the encoding of arguments and paths at startup. The variable is for child
        # processes; the option also applies under -E and -I, so this cannot loop.
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})
    escape_unencodable_output()


def check_arguments(arguments: list[str]) -> None:
    """Reject undecodable bytes, which arrive as surrogates that no database can store."""
    for position, argument in enumerate(arguments, 1):
        try:
            argument.encode()
        except UnicodeEncodeError:  # the value is not shown: it may hold a database password
            raise UserError(
                f"Argument {position} is not valid {sys.getfilesystemencoding()} text. Retype it "
                "in that encoding, or rename the file that it names."
            ) from None
