"""Serializing spaces, and encoding their values as flat rows."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlhf.envs.custom.codec import Codec
from rlhf.envs.spaces import deserialize_space, serialize_space
from tests.support.toy_envs import (
    IMAGE_SPACE,
)

LEAF_SPACES = st.sampled_from(
    [
        spaces.Box(-1, np.inf, ()),
        spaces.Box(np.int64([0, -3]), 5, dtype=np.int64),
        spaces.Box(-0.1, 0.3, (2, 3)),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3]], start=[[1, 0]]),
        spaces.MultiBinary([2, 2]),
    ]
)


def nest_spaces(subspaces):
    mappings = st.dictionaries(st.sampled_from("zab"), subspaces, min_size=1)
    return mappings.map(spaces.Dict) | st.lists(subspaces, min_size=1, max_size=3).map(spaces.Tuple)


@given(st.recursive(LEAF_SPACES, nest_spaces, max_leaves=5))
def test_spaces_and_their_values_round_trip(space):
    assert deserialize_space(serialize_space(space)) == space
    space.seed(0)
    codec, value = Codec(space, 16), space.sample()
    row = codec.encode(value)
    assert (row == spaces.flatten(space, value)).all()
    assert (codec.encode(codec.decode(row)) == row).all()
    assert (codec.encode_each([value] * 2) == row).all()


def test_image_encoding_is_independent_of_channel_axis():
    image = np.zeros(IMAGE_SPACE.shape, dtype=np.uint8)
    image[:10, :, 1] = 255
    last = Codec(IMAGE_SPACE, 16).encode(image)
    first = Codec(spaces.Box(0, 1, (3, 20, 33)), 16).encode(image.transpose(2, 0, 1) / 255)
    assert last == pytest.approx(first, abs=1e-6)
    assert last.reshape(3, 2, -1).mean(2).ravel() == pytest.approx([0, 0, 1, 0, 0, 0], abs=1e-6)
