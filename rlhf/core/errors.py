"""Errors that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Names a cause and its fix. The command line shows it without a traceback."""


def format_suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'X'?" for the closest of `known` to `word`, or "" if none is close."""
    spellings = {each.lower(): each for each in known}
    matches = get_close_matches(word.lower(), list(spellings), n=1)
    return f" Did you mean {spellings[matches[0]]!r}?" if matches else ""
