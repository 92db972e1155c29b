import pytest

from rlhf import UserError
from tests.support.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("each_database")


def test_names_are_generated_and_unique(db):
    assert [StoredRun(db, None).run.name for _ in range(2)] == ["hopper-1", "hopper-2"]
    with pytest.raises(UserError, match="already a run"):
        StoredRun(db, "hopper-1")
