"""Explicit forward and backward passes of stable-baselines3's MLPs.

For networks this small, modules and autograd take longer than the arithmetic.
"""

import torch
from torch import Tensor, nn

_aten = torch.ops.aten
_INPUT_ONLY = True, False, False  # of the gradients of the input, the gain and the shift


class Dense:
    """A linear layer, then optionally layer normalization and ReLU. Use it under `no_grad`."""

    def __init__(self, linear: object, activation: nn.Module | None = None) -> None:
        assert isinstance(linear, nn.Linear)
        self._weight, self._bias = linear.weight, linear.bias
        self._transposed = linear.weight.detach().T
        self._has_relu = activation is not None
        self._has_norm = self._has_relu and not isinstance(activation, nn.ReLU)
        # Without a gain and a shift, torch's CPU kernels take twice as long.
        self._affine = torch.ones_like(self._bias), torch.zeros_like(self._bias)

    def forward(self, inputs: Tensor) -> Tensor:
        self._inputs = inputs
        outputs = self._sums = torch.addmm(self._bias, inputs, self._transposed)
        if self._has_norm:
            outputs, *self._moments = torch.native_layer_norm(
                outputs, self._bias.shape, *self._affine, 1e-5
            )
        self._outputs = outputs.relu_() if self._has_relu else outputs
        return self._outputs

    def backward(self, gradient: Tensor, sets_gradients: bool = True) -> Tensor:
        """From the gradient of the last `forward`'s output, return that of the linear layer's."""
        if self._has_relu:
            gradient = _aten.threshold_backward.default(gradient, self._outputs, 0)
        if self._has_norm:
            gradient, _, _ = _aten.native_layer_norm_backward.default(
                gradient, self._sums, self._bias.shape, *self._moments, *self._affine, _INPUT_ONLY
            )
        if sets_gradients:
            self._weight.grad, self._bias.grad = gradient.T @ self._inputs, gradient.sum(0)
        return gradient

    def compute_input_gradient(self, gradient: Tensor, first_input: int = 0) -> Tensor:
        """`gradient` is the result of `backward`."""
        return gradient @ (self._weight[:, first_input:] if first_input else self._weight)


class Mlp:
    def __init__(self, network: nn.Module) -> None:
        assert isinstance(network, nn.Sequential)
        modules = list(network)
        self.layers = [Dense(*modules[i : i + 2]) for i in range(0, len(modules), 2)]

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self.layers:
            inputs = layer.forward(inputs)
        return inputs

    def backward(self, gradient: Tensor, sets_gradients: bool = True) -> Tensor:
        """Return the result of the first layer's `backward`."""
        for layer in self.layers[:0:-1]:
            gradient = layer.compute_input_gradient(layer.backward(gradient, sets_gradients))
        return self.layers[0].backward(gradient, sets_gradients)
