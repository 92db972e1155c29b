"""`train` rejects an unusable custom environment before it creates a run."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import rlhf
from tests.support.toy_envs import (
    RandomEnv,
    train_run,
)


@pytest.mark.parametrize(
    ("env_arguments", "options", "message"),
    [
        ({}, {"rater": "human"}, "does not render"),
        ({"reward": None}, {}, "gives None as its reward"),
        ({"reward": np.nan}, {}, "NaN"),
        ({"observation_space": spaces.Text(5)}, {}, "Text space"),
        ({"action_space": spaces.Dict(a=spaces.Text(2))}, {}, "cannot drive a Text"),
    ],
)
def test_unsupported_env_is_rejected_before_database_is_created(env_arguments, options, message):
    with pytest.raises(rlhf.UserError, match=message):
        train_run(lambda: RandomEnv(**env_arguments), **options)
    assert not Path("rlhf.db").exists()


def test_factory_must_return_new_instances():
    env = RandomEnv()
    with pytest.raises(rlhf.UserError, match="a new environment each time"):
        train_run(lambda: env)
