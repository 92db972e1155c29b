"""A rater's answers, and the training labels made from them."""

from enum import StrEnum
from typing import NamedTuple


class Answer(StrEnum):
    LEFT = "left"
    RIGHT = "right"
    TIE = "tie"
    CANT_TELL = "cant_tell"


class Label(NamedTuple):
    """A training example, in the pair's stored order rather than as it was shown."""

    pair_number: int
    first_clip_id: int
    second_clip_id: int
    preference: float  # the probability that the first clip is better: the training target
    rater_id: int = 0


def to_preference(answer: Answer, swapped: bool) -> float:
    """Return 1 if the first clip won, 0 if the second, and 0.5 for a tie.

    `swapped` means that the first clip was shown on the right. `answer` must not be CANT_TELL.
    """
    left_wins = {Answer.LEFT: 1.0, Answer.RIGHT: 0.0, Answer.TIE: 0.5}[answer]
    return 1 - left_wins if swapped else left_wins


def to_answer(preference: float, swapped: bool) -> Answer:
    """Return the answer as shown for a `preference` of 1, 0 or 0.5; inverts `to_preference`."""
    left_wins = 1 - preference if swapped else preference
    return {1: Answer.LEFT, 0: Answer.RIGHT, 0.5: Answer.TIE}[left_wins]
