"""Making queries: sampling candidate pairs, and letting the query selector choose among them."""

import logging
import reprlib
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from rlhf.core.clip_format import encode_clip
from rlhf.core.errors import UserError
from rlhf.core.settings import Settings, is_user_component
from rlhf.core.transitions import Array
from rlhf.core.user_code import wrap_user_errors
from rlhf.data.trajectory_buffer import TrajectoryBuffer
from rlhf.envs.base import Task
from rlhf.feedback.events import select_pairs_with_lead_in
from rlhf.feedback.selectors import Candidates, QuerySelector, select_at_random, select_highest
from rlhf.reward.drift import DriftDetector
from rlhf.reward.function import RewardFunction
from rlhf.reward.trainer import RewardTrainer
from rlhf.storage.repositories.pairs import Query

# One pair in this many is random under any selector, so that accuracy is measured without bias.
_RANDOM_INTERVAL = 10


class QueryBuilder:
    def __init__(
        self,
        task: Task,
        settings: Settings,
        selector: QuerySelector,
        buffer: TrajectoryBuffer,
        reward_trainer: RewardTrainer,
        reward_function: RewardFunction,
        drift_detector: DriftDetector,
    ) -> None:
        self._task, self._buffer, self._drift_detector = task, buffer, drift_detector
        self._trainer, self._reward_function = reward_trainer, reward_function
        self._name, self._selector, self._candidate_ratio = (
            settings.select,
            selector,
            settings.candidates,
        )
        if (
            settings.members == 1
            and self._name in ("variance", "information")
            and settings.has_rater
        ):
            logging.getLogger("rlhf").warning(
                "One member has no variance, so pairs are chosen at random."
            )
            self._name, self._selector = "random", select_at_random
        # Baselines and a user's selector are being measured, so drift does not override them.
        is_measured = self._name == "random" or is_user_component(self._name)
        self._follows_drift = not is_measured and settings.recipe != "paper"

    def build_queries(
        self, answer_counts: Mapping[int, int], shared: Collection[int]
    ) -> Iterator[Query]:
        """Return a query for each pair number in `answer_counts`.

        The `shared` ones, which several raters get, are random, so that agreement has no bias.
        Clips are cut as the result is iterated, since a game's are megabytes each.
        """
        pairs = self._buffer.sample_pairs(len(answer_counts) * self._candidate_ratio)
        scores = self._reward_function.score_indices(pairs)
        probabilities = self._trainer.predict_preferences(scores).numpy()
        all_random = self._name == "random" or not self._trainer.is_fitted
        is_random = [all_random or n % _RANDOM_INTERVAL == 0 or n in shared for n in answer_counts]
        first = sum(is_random)  # the candidates are in random order, so the first are a fair sample
        eligible, count = np.arange(first, len(pairs)), len(is_random) - first
        if count and self._name == "eventful":
            eligible = eligible[select_pairs_with_lead_in(scores[:, first:].numpy(), count)]
        name, chosen = self._select_pairs(pairs[eligible], probabilities[:, eligible], count)
        random_indices, chosen_indices = iter(range(first)), iter(eligible[chosen])
        predictions = (
            probabilities.mean(0).tolist() if self._trainer.is_fitted else [None] * len(pairs)
        )

        def build_query(number: int, at_random: bool) -> Query:
            index = next(random_indices if at_random else chosen_indices)
            clips = self._buffer.get_transitions(pairs[index], with_render_states=True)
            first_clip, second_clip = (
                encode_clip(clips[side], self._task.clip_format) for side in (0, 1)
            )
            selection = "random" if at_random else name
            return Query(
                number,
                (first_clip, second_clip),
                selection,
                predictions[index],
                answer_counts[number],
            )

        return map(build_query, answer_counts, is_random)

    def _select_pairs(self, pairs: Array, probabilities: Array, count: int) -> tuple[str, Array]:
        if not count:
            return "random", np.arange(count)
        if self._drift_detector.has_drifted and self._follows_drift:
            return "unfamiliar", select_highest(
                self._drift_detector.score_unfamiliarity(pairs), count
            )
        candidates = Candidates(self._task, pairs, self._buffer.get_transitions)
        with wrap_user_errors(description := f"The selector {self._name}"):
            result = self._selector(probabilities.copy(), candidates, count)
            indices = np.asarray(result)
        if indices.shape != (count,) or indices.dtype.kind not in "iu":
            raise UserError(
                f"{description} returned {reprlib.repr(indices.tolist())}, of shape "
                f"{indices.shape}. It must return {count} integer indices."
            )
        if (invalid := (indices < 0) | (indices >= len(pairs))).any():
            raise UserError(
                f"{description} returned the index {indices[invalid][0]}, "
                f"outside 0 to {len(pairs) - 1}."
            )
        values, counts = np.unique(indices, return_counts=True)
        if counts.max() > 1:
            raise UserError(
                f"{description} returned the index {values[counts.argmax()]} more than once."
            )
        return self._name, indices.astype(int)
