"""A rater who adapts to the clips that they have lately seen, and ties those that are close.

As behavior converges, clips differ less, and a rater attends to smaller differences. With a fixed
scale, as in Bradley-Terry, those answers would look like noise, and the agent would stop improving.

`parameters` are (members, RATER_PARAMETER_COUNT, 1), each with a standard normal prior.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

RATER_PARAMETER_COUNT = 4
_SHARPNESS, _TIE_THRESHOLD, _LAPSE_RATE, _LAPSE_TIE_SHARE = range(RATER_PARAMETER_COUNT)

# Weights of the pairs before and after a pair. The later ones stabilize the first few spreads.
_WINDOW = torch.cat([torch.arange(-80, 1) / 20, -torch.arange(1, 13) / 3]).exp()
_WINDOW_PADDING = 80, 12
_MIN_SPREAD_SHARE = 0.1  # of the spread of all clips, since adaptation has a limit


def compute_sensitivities(returns: Tensor, parameters: Tensor) -> Tensor:
    """Return (members, pairs) log odds per unit of return.

    `returns` are (members, pairs, 2), in the order in which the pairs were shown.
    """
    returns = returns - returns.mean((1, 2), keepdim=True)
    means, squares = returns.mean(2), returns.square().mean(2)
    series = torch.stack([torch.ones_like(means), means, squares])
    weight, total, square_total = pad(series, _WINDOW_PADDING).unfold(2, len(_WINDOW), 1) @ _WINDOW
    variances = (square_total / weight - (total / weight).square()).clamp(min=0)
    floor = _MIN_SPREAD_SHARE**2 * squares.mean(1, keepdim=True) + 1e-9
    return 4 * (0.5 * parameters[:, _SHARPNESS]).exp() * torch.rsqrt(variances + floor)


def compute_answer_probabilities(
    margins: Tensor, parameters: Tensor, error_rates: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """(members, pairs) log odds -> the probabilities of the first clip, the second, and a tie.

    It is the model of Rao and Kupper (1967), with lapses. They include `error_rates`, by pair.
    """
    threshold = 0.8 * (0.5 * parameters[:, _SHARPNESS] + 0.7 * parameters[:, _TIE_THRESHOLD]).exp()
    first, second = torch.sigmoid(margins - threshold), torch.sigmoid(-margins - threshold)
    attention = (1 - error_rates) * torch.sigmoid(2.6 - parameters[:, _LAPSE_RATE])
    tie_lapse = (1 - attention) * torch.sigmoid(parameters[:, _LAPSE_TIE_SHARE] - 3.5)
    side_lapse = (1 - attention - tie_lapse) / 2
    return (
        attention * first + side_lapse,
        attention * second + side_lapse,
        attention * (1 - first - second).clamp(min=0) + tie_lapse,
    )


def compute_answer_losses(
    margins: Tensor, parameters: Tensor, targets: Tensor, error_rates: Tensor
) -> Tensor:
    """Return the (members, pairs) cross-entropy over three answers. A target of 0.5 is a tie."""
    first, second, tie = compute_answer_probabilities(margins, parameters, error_rates)
    return -torch.where(targets == 0.5, tie.log(), torch.lerp(second.log(), first.log(), targets))
