"""Printing and comparing user-written text."""

import io
import sys
import unicodedata


def escape_unencodable_output() -> None:
    """Make standard output print an escape sequence where it would raise UnicodeEncodeError."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def normalize_name(name: str) -> str:
    """Undo what editors do to a name: decomposed accents, curly apostrophes, no-break spaces."""
    return unicodedata.normalize("NFC", name).replace("\u2019", "'").replace("\xa0", " ")


def fold_name(name: str) -> str:
    """Return a key that is equal for all spellings of a rater's name."""
    return normalize_name(name).casefold()
