"""Bounds on the integer arguments of evaluation, shared by the commands and the Python API."""

import reprlib
from numbers import Integral

from rlhf.core.errors import UserError

MAX_EPISODES = 10**6
MAX_EVALUATION_SEED = 2**64 - 1


def validate_integer(name: str, value: object, minimum: int, maximum: int) -> None:
    if not (isinstance(value, Integral) and minimum <= int(value) <= maximum):
        raise UserError(
            f"{name} cannot be {reprlib.repr(value)}. Use an integer from {minimum} to {maximum:,}."
        )
