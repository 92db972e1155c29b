"""The code and return URL that each kind of participant ends with. No URL is requested."""

import pytest

from rlhf import UserError
from rlhf.storage.repositories import gold_pairs, links
from rlhf.storage.services import quality
from tests.support.flask_client import FlaskClient

PROLIFIC_QUERY = f"PROLIFIC_PID={'5f3a' * 6}&STUDY_ID=1&SESSION_ID=2"
COMPLETION_URL = "https://app.prolific.com/submissions/complete?cc="


@pytest.fixture
def join_study(stored):
    stored.add_pairs(6)
    path = f"/join/{stored.write(links.open_enrollment)}"
    return lambda query: FlaskClient(stored.db, f"{path}?{query}")


def get_ending(page):
    state = page.get_state()
    return state["phase"], state["code"], state["return_url"]


def get_guest_row(stored):
    return quality.assess_quality(stored.db, stored.run.id).records[1].format_row()


def test_prolific_participant_gets_only_the_studys_code_even_if_set_later(stored, join_study):
    stored.update_study(quota=1)
    (page := join_study(PROLIFIC_QUERY)).submit_answer()
    assert get_ending(page) == ("done", None, None)
    stored.update_study(completion_code=f"{COMPLETION_URL}C0DE")
    assert get_ending(page) == ("done", "C0DE", f"{COMPLETION_URL}C0DE")


def test_other_participant_is_redirected_only_by_a_return_url(stored, join_study):
    stored.update_study(quota=1, completion_code="a&b")
    (page := join_study("participant=p01")).submit_answer()
    assert get_ending(page) == ("done", "a&b", None)
    stored.update_study(return_url="https://lab.example/end?code={code}")
    assert get_ending(page)[2] == "https://lab.example/end?code=a%26b"
    with pytest.raises(UserError, match="return_url"):
        stored.update_study(return_url="javascript:alert(1)")


def test_declining_is_recorded_and_a_new_version_does_not_forfeit_work(stored, join_study):
    stored.update_study(consent="One", completion_code="C0DE")
    (page := join_study(PROLIFIC_QUERY)).post("decline", declined=True)
    assert get_ending(page) == ("declined", None, None)
    assert get_guest_row(stored)["status"] == "declined"
    page.post("consent", version=1), page.submit_answer()
    assert (get_guest_row(stored)["status"], get_guest_row(stored)["consent"]) == ("active", "v1")
    stored.update_study(consent="Two")
    assert page.post("decline", declined=True).json["code"] == "C0DE"


def test_rater_is_stopped_at_the_limit_of_failed_checks(stored, join_study):
    for pair_id in 1, 2, 3:
        stored.write(gold_pairs.add_gold_pair, pair_id, "check", 0.5, "")
    check_ids = {pair.id for pair in stored.read(gold_pairs.list_gold_pairs)}
    stored.update_study(check_every=1, max_failed_checks=2, completion_code="C0DE")
    page = join_study(PROLIFIC_QUERY)
    for answer in "left", "tie", "right":
        while page.get_state()["pairs"][0]["id"] not in check_ids:
            page.submit_answer()
        page.submit_answer(answer)
    assert get_ending(page) == ("failed", None, None)
    assert get_guest_row(stored)["status"] == "failed checks"


def test_closed_link_says_so_and_gives_the_code_for_a_full_study(stored, join_study):
    stored.update_study(full_code="FULL")
    stored.write(links.close_enrollment)
    assert "<h1>This study needs no more participants" in join_study("").entry.text
    assert f'href="{COMPLETION_URL}FULL"' in join_study(PROLIFIC_QUERY).entry.text
