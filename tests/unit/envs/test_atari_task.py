import numpy as np

from rlhf.envs.registry import TASKS


def test_true_reward_is_the_sign_of_the_points_less_a_death_penalty():
    points, died = np.array([25, 0, -1, 1]), np.array([False, True, True, True])
    assert TASKS["qbert"].compute_true_reward(points, died).tolist() == [1, -0.5, -1.5, 0.5]
