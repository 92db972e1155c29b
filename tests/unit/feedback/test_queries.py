from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlhf.core.settings import Settings
from rlhf.envs.registry import TASKS
from rlhf.feedback.queries import QueryBuilder
from rlhf.feedback.selectors import select_by_variance
from tests.support.clips import make_random_clips

CLIP_PAIR = make_random_clips(2, 1)


def select_candidates(probabilities, pair_numbers, is_fitted=True):
    """Return (candidate index, selector name) for each query, under the variance selector."""
    selected_indices = []

    def get_transitions(indices, with_render_states):
        selected_indices.append(int(indices[0, 0]))
        return CLIP_PAIR

    buffer = SimpleNamespace(
        sample_pairs=lambda count: np.arange(count).repeat(2).reshape(count, 2, 1),
        get_transitions=get_transitions,
    )
    builder = QueryBuilder(
        TASKS["hopper"],
        Settings(select="variance", candidates=probabilities.shape[1] // len(pair_numbers)),
        select_by_variance,
        buffer,
        SimpleNamespace(is_fitted=is_fitted, predict_preferences=torch.from_numpy),
        SimpleNamespace(score_indices=lambda _: probabilities),
        SimpleNamespace(has_drifted=False),
    )
    queries = builder.build_queries(dict.fromkeys(pair_numbers, 1), shared=[])
    names = [query.selection for query in queries]
    return list(zip(selected_indices, names, strict=True))


def test_query_holds_the_selected_candidate_and_the_selector_name():
    probabilities = np.full((3, 100), 0.5)
    probabilities[:, 61] = 0.2, 0.5, 0.8
    assert select_candidates(probabilities, [1]) == [(61, "variance")]
    assert select_candidates(probabilities, [10, 11]) == [(0, "random"), (61, "variance")]


def test_unfitted_ensemble_takes_candidates_in_order():
    selected = select_candidates(np.random.default_rng(0).random((3, 30)), [9, 10, 11], False)
    assert selected == [(0, "random"), (1, "random"), (2, "random")]


@given(st.integers(1, 100), st.integers(1, 30))
def test_every_tenth_pair_is_random_and_no_candidate_repeats(first_number, count):
    numbers = range(first_number, first_number + count)
    selected = select_candidates(np.random.default_rng(0).random((3, count * 10)), numbers)
    random_indices = [index for index, name in selected if name == "random"]
    assert [name == "random" for _, name in selected] == [n % 10 == 0 for n in numbers]
    assert random_indices == list(range(len(random_indices)))
    assert len({index for index, _ in selected}) == count
