"""Fingerprints of the labels and runs that a reward or run was derived from."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from rlhf.core.answer import Label


class LabelSet(NamedTuple):
    """Identifies the first `size` labels of a run, without holding any answer."""

    size: int
    digest: str

    def is_prefix_of(self, labels: Sequence[Label]) -> bool:
        """Return whether `labels` starts with exactly the labels that this identifies."""
        return self == identify_labels(labels[: self.size])


class SourceRun(BaseModel):
    """What --labels-from, --reward-from or --branch-from named. A run's name can recur."""

    model_config = ConfigDict(frozen=True)

    uid: str = Field(max_length=32)
    step: int | None  # of the checkpoint; None for --labels-from
    label_digest: str = Field(max_length=64)


def hash_preferences(preferences: Iterable[tuple[int, float]]) -> str:
    """Hash (pair number, target) tuples, in order. Digests are stored, so this must not change."""
    text = "".join(f"{pair_number}:{target:g};" for pair_number, target in preferences)
    return hashlib.sha256(text.encode()).hexdigest()


def identify_labels(labels: Sequence[Label]) -> LabelSet:
    """Return the same value in any database, as no row id enters it."""
    return LabelSet(len(labels), hash_preferences((x.pair_number, x.preference) for x in labels))


NO_LABELS = identify_labels([])
UNKNOWN_LABELS = LabelSet(0, "")  # a prefix of nothing, so its reward is always refitted
