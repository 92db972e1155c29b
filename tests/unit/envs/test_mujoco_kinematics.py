"""Limb heights and motion that are derived from observations."""

import mujoco
import numpy as np
import pytest

from rlhf.envs.mujoco.state import State
from rlhf.envs.registry import TASKS


@pytest.mark.parametrize("name", ["hopper", "walker", "cheetah", "hopper-backflip", "swimmer"])
def test_derived_features_equal_the_simulators(name):
    task, random = TASKS[name], np.random.default_rng(1)
    derive_features, simulator = task.make_feature_function(), task.make_env().unwrapped
    state = State(model := simulator.model, data := simulator.data)
    for _ in range(20):
        state.qpos[:] = random.uniform(-7, 7, len(state.qpos))
        state.qvel[:] = random.uniform(-7, 7, len(state.qvel))
        mujoco.mj_forward(model, data)
        mujoco.mj_subtreeVel(model, data)
        normal, clearances = 2 if name == "swimmer" else 1, state.compute_clearances()
        spin = np.average(data.cvel[:, normal], weights=model.body_mass)
        expected = [*np.delete(data.subtree_linvel[1], normal), spin]
        if name != "swimmer":
            expected = [*clearances, clearances.min(), *expected]
        features = derive_features(task.compute_observation(state))
        np.testing.assert_allclose(features, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["ant", "reacher"])
def test_other_robots_have_no_derived_features(name):
    assert TASKS[name].make_feature_function() is None
