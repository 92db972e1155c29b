"""The likelihood of an adapting rater's answers."""

import pytest
import torch

from rlhf.reward import rater_model

TYPICAL_PARAMETERS = torch.zeros(1, rater_model.RATER_PARAMETER_COUNT, 1)


def draw_normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def test_probabilities_of_the_three_answers_sum_to_one_and_mirror():
    margins, parameters = 10 * draw_normal(50, 40), 2 * draw_normal(50, 4, 1)
    errors = torch.linspace(0, 0.99, 40)
    first, second, tie = rater_model.compute_answer_probabilities(margins, parameters, errors)
    mirrored, _, _ = rater_model.compute_answer_probabilities(-margins, parameters, errors)
    torch.testing.assert_close(first + second + tie, torch.ones(50, 40))
    torch.testing.assert_close(mirrored, second)
    assert min(first.min(), second.min(), tie.min()) > 0


def test_each_answer_has_its_least_loss_at_its_own_margin():
    margins, targets = torch.tensor([[-9.0, 0, 9]]), torch.tensor([[0], [0.5], [1]])
    losses = rater_model.compute_answer_losses(
        margins, TYPICAL_PARAMETERS, targets, torch.tensor(0.1)
    )
    assert losses.argmin(1).tolist() == [0, 1, 2]


def test_log_odds_do_not_depend_on_the_scale_or_offset_of_returns():
    returns = draw_normal(1, 150, 2)
    expected = rater_model.compute_sensitivities(returns, TYPICAL_PARAMETERS)
    scaled = rater_model.compute_sensitivities(0.01 * returns + 0.5, TYPICAL_PARAMETERS)
    torch.testing.assert_close(0.01 * scaled, expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize(("late_spread", "expected_ratio"), [(1, 1), (0.25, 3.6), (0, 13)])
def test_sensitivity_rises_to_a_limit_as_clips_converge(late_spread, expected_ratio):
    returns = torch.tensor([1.0] * 100 + [late_spread] * 100)[None, :, None] * torch.tensor([1, -1])
    sensitivities = rater_model.compute_sensitivities(returns, TYPICAL_PARAMETERS)[0]
    assert sensitivities[-1] / sensitivities[50] == pytest.approx(expected_ratio, rel=0.12)
