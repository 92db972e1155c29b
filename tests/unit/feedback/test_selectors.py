import numpy as np

from rlhf.feedback.selectors import select_by_information, select_by_variance, select_eventful


def test_variance_selects_the_pair_on_which_members_disagree():
    probabilities = np.tile(np.linspace(0.05, 0.95, 100), (3, 1))
    probabilities[:, 61] = 0.2, 0.5, 0.8
    assert select_by_variance(probabilities, None, 1).tolist() == [61]


def test_eventful_skips_predicted_ties_and_ranks_confident_pairs_equally():
    probabilities = np.full((3, 10), 0.5)
    probabilities[:, 2], probabilities[:, 7], probabilities[:, 9] = 0.3, 0.95, 0.05
    probabilities[1, 4] = 0.7  # one confident member is enough
    assert select_eventful(probabilities, None, 3).tolist() == [2, 4, 7]


def test_information_prefers_confident_disagreement_to_a_predicted_tie():
    probabilities = np.array([[0.5, 0.95, 0.3, 0.95], [0.5, 0.95, 0.7, 0.05]])
    assert select_by_information(probabilities, None, 2).tolist() == [3, 2]
