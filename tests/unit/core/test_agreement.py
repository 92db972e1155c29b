import pytest

from rlhf.core.agreement import compute_krippendorff_alpha


def test_alpha_matches_published_example():
    """Krippendorff (2011), Computing Krippendorff's Alpha-Reliability, example C."""
    units = "111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"
    assert compute_krippendorff_alpha(units) == pytest.approx(0.743, abs=5e-4)
    assert compute_krippendorff_alpha(["11", "11", "2"]) is None
