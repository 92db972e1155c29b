import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlhf.config.resolution import resolve_settings
from rlhf.core.schedule import LabelSchedule
from rlhf.core.settings import Settings
from rlhf.envs.registry import TASKS


@given(st.integers(1, 10_000), st.floats(0, 1), st.floats(0.001, 1), st.integers(1, 60))
def test_labels_due_increase_from_warmup_to_budget(labels, warmup, until, rounds):
    settings = Settings(labels=labels, warmup=warmup, label_until=until, rounds=rounds)
    schedule = LabelSchedule.from_settings(settings)
    due = [
        schedule.count_labels_due(round_index, settings) for round_index in range(-1, rounds + 3)
    ]
    assert due == sorted(due)
    assert due[0] == max(1, round(warmup * labels))
    assert (
        schedule.count_labels_due(schedule.get_round(schedule.steps, settings), settings)
        == due[-1]
        == labels
    )


def test_paper_recipe_has_quarter_warmup_and_decaying_rate():
    settings = resolve_settings(
        TASKS["hopper"], {"recipe": "paper", "labels": 100_000, "rounds": 1000}
    )
    due = [
        LabelSchedule.from_settings(settings).count_labels_due(round_index, settings)
        for round_index in (0, 1, 100, 101)
    ]
    assert due[0] == 25_000
    assert (due[3] - due[2]) / (due[1] - due[0]) == pytest.approx(0.5, abs=0.01)


def test_extended_budget_spreads_new_labels_over_new_steps():
    settings = Settings(labels=100, steps=1000)
    schedule = LabelSchedule.from_settings(settings)
    extended = schedule.extend_budget(
        150, 1000 + schedule.compute_steps_for_labels(50, settings), 100, 400, 1000
    )
    assert extended.steps == 1500
    assert extended.max_answers > 400 + 50  # earlier answers do not use up the new allowance
    due = [
        extended.count_labels_due(extended.get_round(s, settings), settings)
        for s in (1000, 1200, 1500)
    ]
    assert due[0] == 100 < due[1] < due[2] == 150


def test_exploration_ends_with_the_labels():
    settings = Settings(labels=100, steps=1000, label_until=0.8)
    schedule = LabelSchedule.from_settings(settings)
    weights = [schedule.compute_exploration(step, settings) for step in (0, 400, 800, 1000)]
    assert weights == [1, 0.5, 0, 0]
    only_steps = schedule.extend_budget(100, 2000, 100, 100, 1000)
    assert only_steps.compute_exploration(1000, settings) == 0
    baseline = settings.model_copy(update={"reward": "true"})
    assert LabelSchedule.from_settings(baseline).compute_exploration(0, baseline) == 0
