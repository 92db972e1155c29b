import pytest
import torch

from rlhf.core.errors import UserError
from rlhf.networks.serialization import dump_parts, load_parts


def make_parts(value):
    module = torch.nn.Module()
    module.register_buffer("mask", torch.tensor([0, value]))
    return {"ensemble": module}


def test_infinity_loads_only_into_tensor_initialized_with_infinity():
    data = dump_parts(make_parts(-torch.inf))
    load_parts(parts := make_parts(torch.inf), data)
    assert parts["ensemble"].mask.tolist() == [0, -torch.inf]
    with pytest.raises(UserError, match="ensemble/mask holds NaN or infinity"):
        load_parts(make_parts(1.0), data)
