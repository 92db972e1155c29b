import numpy as np

from rlhf.feedback.events import select_pairs_with_lead_in


def test_pairs_with_an_event_at_the_start_of_a_clip_are_dropped_if_enough_remain():
    scores = np.zeros((3, 4, 2, 12))
    scores[:, 0, 0, 1] = -1
    scores[:, 1, 0, 8], scores[:, 1, 1, 0] = 1, 0.1  # the second clip has only noise
    scores[:, 2, 0, 8], scores[:, 2, 1, 3] = 1, -1
    scores[:, 3, :, 4] = -1
    assert select_pairs_with_lead_in(scores, 2).tolist() == [1, 3]
    assert select_pairs_with_lead_in(scores, 3).tolist() == [0, 1, 2, 3]
