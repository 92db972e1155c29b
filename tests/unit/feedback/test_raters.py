import math

import numpy as np
import pytest

from rlhf.config.components import Components
from rlhf.core.answer import Answer
from rlhf.feedback.rated_clip import RatedClip
from rlhf.feedback.raters import SYNTHETIC_RATERS


def make_clip(rewards):
    return RatedClip(None, None, np.array(rewards))


def collect_answers(name, left_rewards, right_rewards, count=1):
    """The rater's window of recent returns starts with mean -100 and standard deviation 10."""
    rater = SYNTHETIC_RATERS[name](np.random.default_rng(0))
    for _ in range(30):
        rater(make_clip([-110]), make_clip([-90]))
    return [rater(make_clip(left_rewards), make_clip(right_rewards)) for _ in range(count)]


def test_every_built_in_rater_name_resolves():
    names = {
        "oracle",
        "noisy",
        "mistaken",
        "myopic",
        "skipping",
        "tie-prone",
        "realistic",
        "sloppy",
    }
    assert {name: Components().load_component("rater", name) for name in names} == SYNTHETIC_RATERS
    assert all(Components().load_component("rater", name) is None for name in ("human", "none"))


def test_oracle_prefers_the_higher_return_and_ties_equal_returns():
    assert collect_answers("oracle", [1, 1], [3, -2]) == [Answer.LEFT]
    assert collect_answers("oracle", [-1, -1], [0, -1]) == [Answer.RIGHT]
    assert collect_answers("oracle", [1, 2], [2, 1]) == [Answer.TIE]


@pytest.mark.parametrize(
    ("name", "expected"), [("noisy", 1 / (1 + math.exp(-1))), ("mistaken", 0.9), ("realistic", 0.9)]
)
def test_stochastic_rater_has_the_expected_accuracy(name, expected):
    answers = collect_answers(name, [1.0], [0.0], count=5000)
    assert answers.count(Answer.LEFT) / 5000 == pytest.approx(expected, abs=0.02)


def test_myopic_rater_discounts_earlier_steps():
    assert collect_answers("myopic", [1.2, 0, 0], [0, 0, 1]) == [Answer.RIGHT]
    assert collect_answers("myopic", [1.3, 0, 0], [0, 0, 1]) == [Answer.LEFT]


def test_thresholds_scale_with_the_standard_deviation_of_negative_returns():
    assert collect_answers("skipping", [-106], [-120]) == [Answer.CANT_TELL]
    assert collect_answers("skipping", [-104], [-120]) == [Answer.LEFT]
    assert collect_answers("tie-prone", [-100], [-101.9]) == [Answer.TIE]
    assert collect_answers("tie-prone", [-100], [-102.1]) == [Answer.LEFT]
