import torch

from rlhf.agent.policy import NumpyTanh


def test_numpy_tanh_matches_torch_in_value_and_gradient():
    inputs = torch.linspace(-6, 6, 99).view(9, 11).T.requires_grad_()
    actual, expected = (
        (outputs, *torch.autograd.grad(outputs, inputs, inputs))
        for outputs in (NumpyTanh()(inputs), torch.tanh(inputs))
    )
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(NumpyTanh()(inputs.detach()), expected[0])
