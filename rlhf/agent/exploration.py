"""Action noise that is correlated in time, since white noise explores few states."""

import torch
from torch import Tensor

_WARMUP_CORRELATION_STEPS = 2, 50  # the range of the warm-up's correlation times


class CorrelatedNoise:
    """A standard normal AR(1) process. `correlation` broadcasts to `shape`."""

    def __init__(self, correlation: Tensor | float, shape: tuple[int, ...]) -> None:
        self._correlation, self._shape = correlation, shape
        self._value: Tensor | None = None

    def sample(self) -> Tensor:
        value, correlation = torch.randn(self._shape), self._correlation
        if self._value is not None:
            value = correlation * self._value + (1 - correlation**2) ** 0.5 * value
        self._value = value
        return value


def make_warmup_noise(env_count: int, action_size: int) -> CorrelatedNoise:
    """Each environment has its own correlation time, so the first clips show gaits and poses."""
    shortest, longest = _WARMUP_CORRELATION_STEPS
    # Strided, since the first few environments may be the only ones that supply clips.
    quantiles = torch.arange(env_count) * 0.618 % 1
    times = shortest * (longest / shortest) ** quantiles
    return CorrelatedNoise(1 - 1 / times[:, None], (env_count, action_size))
