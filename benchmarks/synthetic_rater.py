"""The `mistaken` synthetic rater, for pairs that are served over HTTP."""

from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from rlhf.core.answer import Answer
from rlhf.feedback.rated_clip import RatedClip
from rlhf.feedback.raters import MistakenRater
from rlhf.storage.database import Database
from tests.support.http_client import HttpClient


def rate_with_mistakes(
    client: HttpClient, db: Database, pair: dict[str, Any], random: np.random.Generator
) -> Answer:
    """Prefer the higher true return, except that 10% of answers are reversed."""
    left, right = (
        cast(RatedClip, SimpleNamespace(rewards=rewards))  # the rater reads only `rewards`
        for rewards in client.read_true_rewards(db, pair)
    )
    return MistakenRater(random)(left, right)
