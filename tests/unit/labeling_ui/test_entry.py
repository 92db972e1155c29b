"""Joining and rejoining a study through its link."""

import re

import pytest

from rlhf.core.address import Address
from rlhf.labeling_ui.app import create_app
from rlhf.storage.repositories import links, raters
from tests.support.flask_client import FlaskClient, open_page

PID = "5f3a09c1d2e4b6a7c8d9e0f1"
UNFILLED = "SESSION_ID={{%SESSION_ID%}}"


@pytest.fixture
def study_path(stored):
    return f"/join/{stored.write(links.open_enrollment)}"


def open_in_new_browser(stored, path):
    return create_app(stored.db, Address()).test_client().get(path, follow_redirects=True)


@pytest.mark.parametrize(
    ("first_query", "second_query"),
    [
        ("participant=p01", "participant=P01"),
        ("participant=p01", "PROLIFIC_PID=p01"),
        ("PROLIFIC_PID=p01&SESSION_ID=s1", "PROLIFIC_PID=p01&SESSION_ID=s1"),
        (f"participant={PID}", f"PROLIFIC_PID={PID}"),
        (f"PROLIFIC_PID={PID}", f"participant={PID}"),
        (f"PROLIFIC_PID={PID}&SESSION_ID=s1", f"PROLIFIC_PID={PID}"),
        (f"PROLIFIC_PID={PID}&SESSION_ID=s1", f"PROLIFIC_PID={PID}&SESSION_ID=s2"),
        (f"PROLIFIC_PID={PID}&SESSION_ID=s1", f"PROLIFIC_PID={PID}&{UNFILLED}"),
    ],
)
def test_only_the_first_browser_rejoins(stored, study_path, first_query, second_query):
    first = FlaskClient(stored.db, f"{study_path}?{first_query}")
    rejection = open_in_new_browser(stored, f"{study_path}?{second_query}")
    assert rejection.status_code == 409 and "browser that you first used" in rejection.text
    response = first.client.get(f"{study_path}?{second_query}", follow_redirects=True)
    assert (response.status_code, response.request.path) == (200, first.url)


@pytest.mark.parametrize(
    ("first_session", "second_session"),
    [("SESSION_ID=s1", "SESSION_ID=s1"), ("", ""), ("", "SESSION_ID=s1"), (UNFILLED, "")],
)
def test_prolific_participant_rejoins_in_any_browser(
    stored, study_path, first_session, second_session
):
    first = FlaskClient(stored.db, f"{study_path}?PROLIFIC_PID={PID}&{first_session}")
    response = open_in_new_browser(stored, f"{study_path}?PROLIFIC_PID={PID}&{second_session}")
    assert (response.status_code, response.request.path) == (200, first.url)


def test_participant_from_earlier_release_rejoins_by_prolific_id_or_cookie(stored, study_path):
    stored.write(raters.get_or_create_rater, PID, "participant")
    typed_participant = stored.write(raters.get_or_create_rater, "p01", "participant")
    with stored.db.write() as tx:
        secret = links.create_link(tx, typed_participant)
    expected = {f"PROLIFIC_PID={PID}&SESSION_ID=s1": 200, f"participant={PID}": 409}
    expected |= {"participant=p01": 409, "PROLIFIC_PID=p01": 409}
    for query, status in expected.items():
        assert open_in_new_browser(stored, f"{study_path}?{query}").status_code == status, query
    browser = open_page(stored, secret).client
    assert browser.get(f"{study_path}?participant=p01", follow_redirects=True).status_code == 200


def test_cookie_does_not_rejoin_as_another_participant(stored, study_path):
    FlaskClient(stored.db, f"{study_path}?participant=p01")
    other = FlaskClient(stored.db, f"{study_path}?participant=p02").client
    assert other.get(f"{study_path}?participant=p01", follow_redirects=True).status_code == 409


def test_study_link_has_prolific_placeholders_and_works_unfilled(stored):
    link = Address().make_study_url(stored.write(links.open_enrollment))
    assert link.endswith("?PROLIFIC_PID={{%PROLIFIC_PID%}}&SESSION_ID={{%SESSION_ID%}}")
    assert "Your participant id" in open_in_new_browser(stored, link).text
    assert open_in_new_browser(stored, f"{link}&participant=p01").status_code == 200
    assert stored.read(raters.list_raters)[1].name == "p01"


def test_repeated_join_form_enrolls_once_and_restores_no_erased_rater(stored, study_path):
    client = create_app(stored.db, Address()).test_client()
    form = dict(re.findall(r'name="(\w+)" value="(.+?)"', client.get(study_path).text))
    form["participant"] = "p01"
    page_url = client.post(study_path, data=form).location
    client.delete_cookie("rlhf_rater", path=page_url)  # the first response is discarded
    response = client.post(study_path, data=form, follow_redirects=True)
    assert (response.status_code, response.request.path) == (200, page_url)
    open_page(stored).submit_form("forget", name="p01", sure="")
    assert client.post(study_path, data=form).status_code == 403
    assert len(stored.read(raters.list_raters)) == 1


def join_study(stored, study_path, query):
    return FlaskClient(stored.db, f"{study_path}?{query}")


def test_prolific_id_ignores_case_and_whitespace(stored, study_path):
    stored.add_pairs(2)
    first = join_study(stored, study_path, f"PROLIFIC_PID={PID}&STUDY_ID=1&SESSION_ID=2")
    first.submit_answer()
    second = join_study(stored, study_path, f"prolific_pid=+{PID.upper()}&session_id=2")
    assert (second.url, second.get_state()["answers"]) == (first.url, 1)


def test_revoked_participant_loses_every_session_and_cannot_rejoin(stored, study_path):
    query = f"PROLIFIC_PID={PID}&SESSION_ID=2"
    first, second = (join_study(stored, study_path, query) for _ in range(2))
    other = join_study(stored, study_path, f"prolific_pid={'60bc' * 6}")
    open_page(stored).submit_form("revoke", name=PID)
    assert first.post("state").status_code == second.post("state").status_code == 403
    assert join_study(stored, study_path, query).entry.status_code == 409
    assert other.post("state").status_code == 200


def test_closed_study_link_accepts_only_existing_participants(stored, study_path):
    participant = join_study(stored, study_path, f"prolific_pid={PID}")
    stored.write(links.close_enrollment)
    assert join_study(stored, study_path, "participant=new").entry.status_code == 409
    assert join_study(stored, study_path, f"PROLIFIC_PID={PID}").url == participant.url


def test_new_study_link_invalidates_the_old_link_but_not_its_sessions(stored, study_path):
    participant = join_study(stored, study_path, f"prolific_pid={PID}")
    stored.write(links.close_enrollment)
    stored.write(links.open_enrollment)
    assert join_study(stored, study_path, f"PROLIFIC_PID={PID}").entry.status_code == 403
    assert participant.post("state").status_code == 200


@pytest.mark.parametrize(
    ("value", "status"),
    [("", 200), ("{{%25PROLIFIC_PID%25}}", 200), ("local", 409), ("rater-1", 409), ("<b>", 409)],
)
def test_missing_or_invalid_id_enrolls_nobody(stored, study_path, value, status):
    stored.invite_raters(count=1)
    entry = join_study(stored, study_path, f"PROLIFIC_PID={value}").entry
    assert entry.status_code == status and "participant id" in entry.text
    assert len(stored.read(raters.list_raters)) == 2
