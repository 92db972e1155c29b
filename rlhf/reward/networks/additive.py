"""A sparse additive reward, whose members are samples from its posterior.

    reward = amplitude * sigmoid(bias + gain * (sum of gate * curve(input) + gate * input * input))

The sum expresses "both of these", and the sigmoid's lower tail turns it into a product. A curve is
piecewise linear between the input's quantiles, so it is finest where the labeled behavior is, and
can peak "near this value". Products of two inputs express distances and alignments.
Every parameter has a standard normal prior.
"""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from rlhf.core.arrays import concatenate_columns, get_array_module
from rlhf.core.transitions import Array, Transitions
from rlhf.envs.spaces import SpaceAdapter
from rlhf.networks.normalizer import RunningNormalizer
from rlhf.reward.networks.ensemble import EnsembleOptions, RewardEnsemble, require_flat_spaces
from rlhf.reward.rater_model import RATER_PARAMETER_COUNT

_FLAG_COUNT = 2
_SEGMENT_COUNT = 10  # of a curve
_CURVE_LENGTH = 0.25  # its prior correlation length, in quantiles
_SLOPE_SCALES = 0.5, 0.25  # of an input, and of its absolute value
_PRODUCT_SCALE, _MAX_FACTOR = 0.5, 3.0
_MAX_FACTOR_COUNT = 44  # the first inputs, since the number of products is quadratic in this
_BIAS_MEAN, _BIAS_SCALE = -2.0, 2.0
_GAIN_SCALE = 0.8  # a low gain makes the reward linear, so that oscillation earns nothing
# A gate is softplus(scale * parameter + offset). The offset sets how many the prior opens.
_GATE_SCALE, _OPEN_GATE_COUNT = 2.5, 0.7
_SECONDARY_GATE_OFFSET = -3.0  # for actions and changes, which a rater sees only indirectly
_INITIAL_STD = 0.3


class AdditiveEnsemble(RewardEnsemble):
    """Its inputs are episode-end flags, the next observation, the action, features, and the change.

    Each has a slope, and one on its absolute value. The first four kinds have curves, and the first
    three have products, which take the previous observation, since an action answers to that one.
    `derive_features` is the task's, of the next observation.
    """

    normalizer: RunningNormalizer
    knots: Tensor
    amplitude: Tensor  # comparisons fix no scale, so `PosteriorSampler` sets this and the next
    sensitivity: Tensor  # by which the rater now magnifies a margin
    gate_offsets: Tensor
    product_gate_offsets: Tensor
    factor_indices: Tensor
    curve_basis: Tensor
    max_batch_steps = 1024  # so that the basis stays in the processor's cache
    initial_prior_weight = 0.1

    def __init__(
        self,
        spaces: SpaceAdapter,
        options: EnsembleOptions,
        generator: torch.Generator,
        derive_features: Callable[[Array], Array] | None = None,
    ) -> None:
        require_flat_spaces(spaces)
        super().__init__(options)
        self._derive_features = derive_features or (lambda observations: observations[..., :0])
        self._observation_size = spaces.vector_size
        feature_count = len(self._derive_features(np.zeros(spaces.vector_size)))
        sizes = [_FLAG_COUNT + spaces.vector_size, spaces.action_size, feature_count]
        is_primary = torch.tensor([True, False, True, False]).repeat_interleave(
            torch.tensor([*sizes, spaces.vector_size])
        )
        size, curve_count = len(is_primary), sum(sizes)
        factor_count = min(curve_count - feature_count, _MAX_FACTOR_COUNT)
        self.normalizer = RunningNormalizer(size)
        knots = torch.linspace(-1, 1, _SEGMENT_COUNT + 1)[:, None].repeat(1, curve_count)
        self.register_buffer("knots", knots)
        for name in "amplitude", "sensitivity":
            self.register_buffer(name, torch.ones(options.members))
        factors = torch.triu_indices(factor_count, factor_count)
        for name, constant in {
            "gate_offsets": _compute_gate_offsets(is_primary),
            "product_gate_offsets": _compute_gate_offsets(is_primary[factors].all(0)),
            "factor_indices": factors,
            "curve_basis": _make_curve_basis(),
        }.items():
            self.register_buffer(name, constant, persistent=False)

        def make_parameter(*shape: int) -> nn.Parameter:
            values = torch.randn(options.members, *shape, generator=generator)
            return nn.Parameter(_INITIAL_STD * values)

        self.gates, self.slopes = make_parameter(1, size), make_parameter(2, size)
        self.curves = make_parameter(_SEGMENT_COUNT + 1, curve_count)
        self.products = make_parameter(2, factors.shape[1])  # weights and gates
        self.shared = make_parameter(3, 1)  # the bias, the log gain, and all products' gate offset
        self.rater = make_parameter(RATER_PARAMETER_COUNT, 1)  # see `rater_model`

    def make_inputs(self, transitions: Transitions) -> Tensor:
        after = transitions.next_observations
        flags = get_array_module(after).stack([transitions.terminated, transitions.absorbing], -1)
        features, changes = self._derive_features(after), after - transitions.observations
        parts = flags, after, transitions.actions, features, changes
        return torch.as_tensor(concatenate_columns(parts))

    def forward(self, inputs: Tensor) -> Tensor:
        """Members share their rows, so the first axis of `inputs` has length 1."""
        scores = self.amplitude[:, None] * self.score_basis(self.compute_basis(inputs))
        return scores.view(self.member_count, *inputs.shape[1:-1])

    def get_prior_slopes(self) -> Tensor:
        return self.amplitude.cpu() * super().get_prior_slopes()

    def set_knots(self, inputs: Tensor) -> None:
        """Set the knots to the quantiles of (steps, step) inputs."""
        quantiles = torch.linspace(0.01, 0.99, _SEGMENT_COUNT + 1)
        self.knots.copy_(inputs[:, : self.knots.shape[1]].quantile(quantiles, dim=0))

    def compute_basis(self, inputs: Tensor) -> Tensor:
        """(..., step) -> (features, all steps), which do not depend on the parameters."""
        inputs, normalizer = inputs.to(self.knots.device).flatten(0, -2), self.normalizer
        values = normalizer(inputs).T.contiguous()
        zero = normalizer(torch.zeros_like(normalizer.mean))[:, None]
        magnitudes = (values - zero).abs_() - zero.abs().clamp(min=1)  # roughly centered
        starts, widths = self.knots[:-1, :, None], self.knots.diff(dim=0)[..., None]
        columns = inputs[:, : starts.shape[1]].T.contiguous()
        # Equal knots, as of a flag, make a step.
        ramps = (columns - starts).div_(widths + 1e-12).clamp_(0, 1).sub_(0.5).flatten(0, 1)
        previous, size = inputs.clone(), self._observation_size
        previous[:, _FLAG_COUNT : _FLAG_COUNT + size] -= inputs[:, -size:]
        factors = normalizer(previous)[:, :_MAX_FACTOR_COUNT].clamp(-_MAX_FACTOR, _MAX_FACTOR)
        factors = factors.T.contiguous()
        first, second = (factors.index_select(0, indices) for indices in self.factor_indices)
        return torch.cat([values, magnitudes, ramps, first.mul_(second)])

    def score_basis(self, basis: Tensor) -> Tensor:
        """(features, steps) -> (members, steps), between 0 and 1."""
        bias, log_gain, shared_offset = self.shared.unbind(1)
        gates = softplus(_GATE_SCALE * self.gates + self.gate_offsets)
        slopes = self.slopes * gates * gates.new_tensor(_SLOPE_SCALES)[:, None]
        rises = self.curve_basis @ self.curves * gates[..., : self.knots.shape[1]]
        products, product_gates = self.products.unbind(1)
        product_gates = _GATE_SCALE * product_gates + self.product_gate_offsets + shared_offset
        products = _PRODUCT_SCALE * products * softplus(product_gates)
        weights = torch.cat([slopes.flatten(1), rises.flatten(1), products], dim=1)
        weights = weights * (_GAIN_SCALE * log_gain).exp()
        return torch.addmm(_BIAS_SCALE * bias + _BIAS_MEAN, weights, basis).sigmoid()

    def compute_penalty(self) -> Tensor:
        """The negative log prior."""
        return torch.stack([parameter.square().sum() for parameter in self.parameters()]).sum() / 2


def _compute_gate_offsets(is_primary: Tensor) -> Tensor:
    """The prior opens about as many gates for hundreds of inputs as for a few."""
    offset = _GATE_SCALE * NormalDist().inv_cdf(_OPEN_GATE_COUNT / int(is_primary.sum()))
    return offset + _SECONDARY_GATE_OFFSET * ~is_primary


def _make_curve_basis() -> Tensor:
    """Return (segments, knots): how far a smooth bump at each knot rises over each segment."""
    quantiles = torch.linspace(0, 1, _SEGMENT_COUNT + 1)
    bumps = (-((quantiles[:, None] - quantiles) / _CURVE_LENGTH).square()).exp()
    return bumps.diff(dim=0) / bumps.square().sum(1).mean().sqrt()
