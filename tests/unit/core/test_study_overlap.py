import numpy as np
import pytest

from rlhf.core.study import Study


@pytest.mark.parametrize("fraction", [0, 0.07, 0.1, 0.2, 1])
def test_overlap_fraction_holds_for_every_prefix(fraction):
    study, numbers = Study(overlap=fraction), range(1, 301)
    counts = np.cumsum([study.is_overlap_pair(number) for number in numbers])
    assert abs(counts - fraction * np.array(numbers)).max() < 1
