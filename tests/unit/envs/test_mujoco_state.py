import numpy as np

import rlhf
from rlhf.envs.mujoco.state import State


def test_detected_contacts_include_the_simulator_contacts():
    env = rlhf.make_env("hopper-backflip")
    data = env.unwrapped.data
    state = State(env.unwrapped.model, data)
    env.reset(seed=0), env.action_space.seed(0)
    matches = []
    for _ in range(200):
        env.step(env.action_space.sample())
        expected = {max(pair) for pair in data.contact.geom.tolist() if 0 in pair}
        detected = set(np.flatnonzero(state.detect_contacts()) + 1)
        assert expected <= detected
        matches.append(expected == detected)
    assert np.mean(matches) > 0.6
