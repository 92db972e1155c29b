import pytest

from rlhf.data.rollouts import EpisodeStatistics


@pytest.mark.parametrize(("full_length", "means"), [(None, (7.5, 2.5)), (10, (30, 10))])
def test_means_cover_only_completed_episodes(full_length, means):
    statistics = EpisodeStatistics(2, full_length)
    statistics.add_step([3, 3], [False, False])
    assert statistics.compute_means() is None
    statistics.add_step([3, 3], [True, False])
    statistics.add_step([100, 3], [False, True])
    assert statistics.compute_means() == means
