"""Answering stored pairs with a rater function, through the same calls as the rater's page."""

import reprlib
import time
from collections import deque
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import sqlalchemy as sa

from rlhf.core.answer import Answer
from rlhf.core.clip_format import decode_clip, decode_true_rewards
from rlhf.core.errors import UserError
from rlhf.core.user_code import wrap_user_errors
from rlhf.envs.base import Task
from rlhf.feedback.rated_clip import RatedClip
from rlhf.storage.repositories import clips, judgments, leases, pairs, raters
from rlhf.storage.repositories.leases import Lease
from rlhf.storage.services.run_lock import RunLock

_LEASE_COUNT = 50
_COMMIT_SECONDS = 0.2  # so a slow function's answers are stored one by one


class AutomaticRater:
    def __init__(self, lock: RunLock, task: Task, name: str, component: Any, seed: int) -> None:
        self._lock, self._task, self._description = lock, task, f"The rater {name}"
        with lock.write() as tx:
            self._rater = raters.get_or_create_rater(tx, lock.run_id, name, "synthetic")
            pair_count = pairs.count_training_pairs(tx, lock.run_id)
        self._random = np.random.default_rng([seed, pair_count, 1])
        with wrap_user_errors(self._description):
            self._rate = component(self._random) if isinstance(component, type) else component

    def answer_open_pairs(self) -> None:
        """The rater runs outside any transaction. If it fails, its earlier answers are stored."""
        queue: deque[tuple[Lease, RatedClip, RatedClip]] = deque()
        answers: list[tuple[Lease, Answer, float | None]] = []
        failure: BaseException | None = None
        while True:
            with self._lock.write() as tx:
                for lease, answer, probability in answers:
                    judgments.record_judgment(
                        tx,
                        self._rater,
                        lease.pair_id,
                        lease.attempt,
                        answer,
                        None,
                        probability=probability,
                    )
                if failure:
                    leases.release_leases(tx, self._rater)
                else:
                    queue = queue or deque(self._lease_pairs(tx))
            if failure:
                raise failure
            if not queue:
                return
            answers, deadline = [], time.monotonic() + _COMMIT_SECONDS
            try:
                while queue and not (answers and time.monotonic() > deadline):
                    lease, left, right = queue.popleft()
                    answers.append((lease, *self._rate_pair(left, right)))
            except (UserError, KeyboardInterrupt) as error:
                failure = error

    def _lease_pairs(self, tx: sa.Connection) -> list[tuple[Lease, RatedClip, RatedClip]]:
        def load_clip(clip_id: int) -> RatedClip:
            data = clips.read_clip(tx, clip_id)
            return RatedClip(self._task, partial(decode_clip, data), decode_true_rewards(data))

        leased = leases.lease_training_pairs(
            tx, self._rater, _LEASE_COUNT, lambda: self._random.random() < 0.5
        )
        return [(x, load_clip(x.left_clip_id), load_clip(x.right_clip_id)) for x in leased]

    def _rate_pair(self, left: RatedClip, right: RatedClip) -> tuple[Answer, float | None]:
        with wrap_user_errors(self._description):
            result = self._rate(left, right)
        if result is None or (isinstance(result, str) and result in list(Answer)):
            return Answer(result or Answer.CANT_TELL), None
        if isinstance(result, Real) and not isinstance(result, bool) and 0 <= float(result) <= 1:
            p = float(result)
            return Answer.TIE if p == 0.5 else Answer.LEFT if p > 0.5 else Answer.RIGHT, p
        raise UserError(
            f'{self._description} gave {reprlib.repr(result)}, not "left", "right", "tie", None, '
            "or the probability that the left clip is better."
        )
