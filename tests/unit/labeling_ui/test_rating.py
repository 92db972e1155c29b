"""The rater's JSON API."""

import pytest

from rlhf.core.answer import Answer
from rlhf.storage import schema
from rlhf.storage.repositories import artifacts, checkpoints, judgments, runs
from rlhf.storage.services.run_lock import RunLock
from tests.support.flask_client import open_page
from tests.support.stored_run import StoredRun


@pytest.mark.parametrize(
    "change",
    [{"answer": "up"}, {"pair": 10**30}, {"seconds": -1}, {"seconds": "NaN"}, {"pair": None}],
)
def test_invalid_answer_is_rejected_with_the_field_name(stored, change):
    stored.add_pairs(1), stored.lease_pairs()
    response = open_page(stored).post(
        "answer", **{"pair": 1, "attempt": 0, "answer": "tie", "seconds": 1} | change
    )
    assert response.status_code == 400 and response.json["error"].startswith(*change)
    assert stored.list_rows(schema.judgments) == []


def test_goal_and_run_name_are_escaped(db):
    page = open_page(StoredRun(db, "<b>name</b>", "<script>goal</script>"))
    html = page.client.get(page.url).text
    assert "&lt;script&gt;goal" in html and "<b>name" not in html


def test_state_contains_no_scores(stored):
    stored.add_pairs(2)
    state = open_page(stored).submit_answer().json
    assert set(state["pairs"][0]) == {"id", "attempt", "practice", "ends", "left", "right"}
    assert not {"predicted", "true_reward", "activity"} & set(state)


def test_sides_are_randomized(stored):
    stored.add_pairs(40)
    page = open_page(stored)
    for _ in range(40):
        page.submit_answer()
        if len({row.swapped for row in stored.list_rows(schema.judgments)}) == 2:
            break
    assert {row.swapped for row in stored.list_rows(schema.judgments)} == {False, True}


def test_videos_support_range_requests(stored):
    stored.add_pairs(1, video=b"0123456789")
    page = open_page(stored)
    response = page.client.get(
        page.post("state").json["pairs"][0]["left"], headers={"Range": "bytes=2-4"}
    )
    assert (response.status_code, response.data, response.mimetype) == (206, b"234", "video/mp4")


def test_phase_gives_the_reason_that_no_pair_is_available(db):
    stored = StoredRun(db, labels=1)
    page = open_page(stored)

    def get_phase(**values):
        with db.write() as tx:
            runs.update_run(tx, stored.run.id, activity="", **values)
        return page.post("state").json["phase"]

    assert get_phase() == "stopped"
    RunLock(db, stored.run.id)
    assert get_phase() == "starting"
    assert get_phase(steps=10) == "practising"
    stored.add_pairs(1)
    assert get_phase() == "comparing"
    page.submit_answer(Answer.CANT_TELL), stored.add_pairs(1, video=None)
    assert get_phase() == "rendering"
    stored.add_pairs(1), page.submit_answer()
    assert get_phase() == "finishing"
    assert get_phase(status="finished") == "finished"


def test_undo_is_rejected_after_the_run_has_finished(stored):
    stored.add_pairs(1)
    page = open_page(stored)
    judgment_id = page.submit_answer().json["undo"]
    stored.write(runs.update_run, status="finished")
    assert page.post("undo", judgment=judgment_id).status_code == 409


def test_undoing_cant_tell_does_not_exceed_the_budget(db):
    stored = StoredRun(db, labels=1)
    page = open_page(stored)
    stored.add_pairs(1)
    state = page.submit_answer(Answer.CANT_TELL).json
    stored.add_pairs(1)  # the trainer's replacement
    page.post("undo", judgment=state["undo"])
    assert page.submit_answer().json["pairs"] == []


def test_finishing_requires_a_label(stored):
    stored.add_pairs(3)
    assert open_page(stored).post("finish").status_code == 409


def test_finishing_accepts_an_answer_in_flight(stored):
    stored.add_pairs(3)
    page = open_page(stored)
    page.submit_answer()
    state = page.post("finish").json
    assert (state["pairs"], state["total_labels"]) == ([], 1)
    assert page.post("answer", pair=2, attempt=0, answer="tie", seconds=1).status_code == 200
    assert stored.read(judgments.count_labels).labels == 2


def test_finishing_blocks_undo_and_is_reversed_with_the_steps_taken_since(stored):
    stored.add_pairs(3)
    page, schedule = open_page(stored), stored.run.schedule
    judgment_id = page.submit_answer().json["undo"]
    stored.write(runs.update_run, steps=100)
    state = [page.post("finish").json for _ in range(2)][-1]
    assert (state["undo"], state["can_unfinish"]) == (None, True)
    assert page.post("undo", judgment=judgment_id).status_code == 409

    stored.write(runs.update_run, steps=schedule.steps, status="finished")
    state = [page.post("unfinish").json for _ in range(2)][-1]
    assert (state["undo"], state["can_unfinish"], state["total_labels"]) == (
        judgment_id,
        False,
        700,
    )
    run = stored.read(runs.get_run)
    assert run.status == "stopped"
    assert run.schedule.get_progress(run.steps) == schedule.get_progress(100)


def test_latest_episode_is_requested_once_and_returned_when_ready(stored):
    page = open_page(stored)
    stored.write(checkpoints.add_checkpoint, checkpoints.Checkpoint(64, b"weights"), 1000)
    assert [page.client.get(page.url + "latest").status_code for _ in range(2)] == [204, 204]
    with stored.db.write() as tx:
        artifacts.complete_artifact(tx, artifacts.claim_artifact(tx), {}, b"episode")
        assert artifacts.find_next_pending(tx) is None
    episode = page.client.get(page.url + "latest").json
    assert (episode["step"], page.client.get(episode["url"]).data) == (64, b"episode")
