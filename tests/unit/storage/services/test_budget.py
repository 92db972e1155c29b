import pytest

from rlhf import UserError
from rlhf.storage.repositories import runs
from rlhf.storage.services import budget
from tests.support.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("each_database")


@pytest.fixture
def stored(db):
    return StoredRun(db, labels=100, steps=1000)


def increase_budget(stored, **totals):
    stored.write(budget.increase_budget, **totals)
    schedule = stored.read(runs.get_run).schedule
    return schedule.labels, schedule.steps


def test_budget_cannot_decrease(stored):
    with pytest.raises(UserError, match="can only increase"):
        increase_budget(stored, labels=50)


def test_more_labels_add_proportional_steps(stored):
    assert increase_budget(stored, labels=120) == (120, 1200)
    stored.write(runs.update_run, steps=1224, status="finished")
    assert [increase_budget(stored, labels=150) for _ in range(2)] == [(150, 1524)] * 2
    assert stored.read(runs.get_run).status == "stopped"


def test_explicit_steps_override_proportional_steps(stored):
    assert increase_budget(stored, labels=160, steps=5000) == (160, 5000)
