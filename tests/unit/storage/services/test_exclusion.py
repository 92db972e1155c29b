import pytest

from rlhf.storage.repositories import judgments, runs
from rlhf.storage.services import budget
from rlhf.storage.services.run_lock import RunLock
from tests.support.stored_run import StoredRun

pytestmark = pytest.mark.usefixtures("each_database")


@pytest.fixture
def finished(db):
    stored = StoredRun(db, labels=2, steps=200)
    stored.add_pairs(2)
    for rater, _ in stored.invite_raters("a", "b"):
        stored.record_answer(*stored.lease_pairs(rater=rater), rater=rater)
    stored.write(runs.update_run, status="finished", steps=200)
    return stored


def test_including_everyone_again_restores_finished_run(finished, run_json):
    before = finished.read(runs.get_run)
    for action, name in ("exclude", "a"), ("exclude", "b"), ("include", "a"):
        run_json("raters", action, "run", name)
        assert finished.read(runs.get_run).status == "stopped"
    run_json("raters", "include", "run", "b")
    assert finished.read(runs.get_run) == before


@pytest.mark.parametrize("event", ["training", "new budget"])
def test_inclusion_does_not_restore_run_after_other_change(finished, run_json, event):
    run_json("raters", "exclude", "run", "a")
    if event == "training":
        RunLock(finished.db, finished.run.id).release("stopped")
    else:
        finished.write(budget.increase_budget, steps=1000)
    run_json("raters", "include", "run", "a")
    run = finished.read(runs.get_run)
    assert (run.status, run.label_set_version) == ("stopped", 2) and run.schedule.steps >= 300


def test_exclusion_reopens_finished_run_until_reversed(db):
    stored = StoredRun(db, labels=4, steps=400)
    stored.add_pairs(4)
    [(rater, _)] = stored.invite_raters("a")
    stored.record_answers(stored.rater, "left left left")
    stored.record_answers(rater, "right")
    stored.write(runs.update_run, status="finished", steps=400)
    all_labels = stored.read(judgments.list_labels)
    stored.set_excluded("a", True)
    stored.set_excluded("a", True)
    run = stored.read(runs.get_run)
    assert (run.status, run.label_set_version, run.schedule.labels, run.schedule.steps) == (
        "stopped",
        1,
        4,
        500,
    )
    assert stored.read(judgments.list_labels) == all_labels[:3]
    stored.set_excluded("a", False)
    run = stored.read(runs.get_run)
    assert stored.read(judgments.list_labels) == all_labels
    assert (run.status, run.label_set_version, run.schedule.steps) == ("finished", 0, 400)
