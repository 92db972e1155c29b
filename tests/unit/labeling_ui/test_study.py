"""Studies: consent, gold pairs, quotas, pair assignment and the researcher's forms."""

import html
import re
import time

import pytest

from rlhf.core.answer import to_answer
from rlhf.storage import schema
from rlhf.storage.repositories import comparisons, gold_pairs, judgments, leases, links, pairs, runs
from rlhf.storage.services import quality
from rlhf.storage.services.run_lock import RunLock
from tests.support.flask_client import FlaskClient, open_page
from tests.support.stored_run import StoredRun


def open_guest_pages(stored, count):
    pages = [open_page(stored, secret) for _, secret in stored.invite_raters(count=count)]
    for page in pages:
        page.get_state()
    return pages


def get_pair_ids(page, **body):
    return [pair["id"] for pair in page.get_state(**body)["pairs"]]


def submit_preference(stored, page, preference):
    page.get_state()
    pair_id, uid = get_pair_ids(page)[0], page.url.split("/")[-2]
    [rater] = (row.id for row in stored.list_rows(schema.raters) if row.uid == uid)
    [lease] = (
        r for r in stored.list_rows(schema.leases) if (r.pair_id, r.rater_id) == (pair_id, rater)
    )
    return page.submit_answer(to_answer(preference, lease.swapped)).json


@pytest.fixture
def advance_clock(monkeypatch):
    def advance_clock(seconds):
        timestamp = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: timestamp)

    return advance_clock


def test_consent_is_required_first_and_again_when_its_text_changes(stored):
    stored.add_pairs(3)
    stored.update_study(consent="One\ntwo", instructions="Look closely.")
    [page] = open_guest_pages(stored, 1)
    assert page.post("begin").json["phase"] == "consent" and stored.list_rows(schema.leases) == []
    assert page.post("consent", version=1).json["phase"] == "comparing"
    stored.update_study(consent="One\r\ntwo\r\n")
    assert page.get_state()["phase"] == "comparing"

    stored.update_study(consent="Three")
    assert (page.get_state()["text"], get_pair_ids(page)) == ("Three", [])
    assert page.post("consent", version=1).status_code == 409
    page.post("consent", version=2), page.post("consent", version=2)
    record = quality.assess_quality(stored.db, stored.run.id).records[1]
    assert [consent["version"] for consent in record.consents] == [1, 2]


def test_researcher_is_not_asked_for_consent(stored):
    stored.update_study(consent="One")
    assert open_page(stored).get_state()["phase"] != "consent"


@pytest.fixture
def guest_with_gold_pairs(stored):
    """A guest's page on a run with 1 practice pair, 2 check pairs and 12 open training pairs."""
    stored.add_pairs(15)  # marking retires the first three
    stored.update_study(check_every=4)
    researcher = open_page(stored)
    researcher.submit_form("mark", pair=1, purpose="practice", better="second", note="It stays up.")
    for pair in 2, 3:
        researcher.submit_form("mark", pair=pair, purpose="check", better="first")
    return open_guest_pages(stored, 1)[0]


def test_practice_pair_gives_feedback_and_is_not_counted(stored, guest_with_gold_pairs):
    assert guest_with_gold_pairs.get_state()["pairs"][0]["practice"]
    state = submit_preference(stored, guest_with_gold_pairs, 1)
    assert (state["lesson"]["right"], state["lesson"]["note"]) == (False, "It stays up.")
    assert (state["answers"], state["undo"]) == (0, None)


def test_check_pairs_are_hidden_and_scored_but_not_trained_on(stored, guest_with_gold_pairs):
    page = guest_with_gold_pairs
    submit_preference(stored, page, 1)
    states = [submit_preference(stored, page, 1 if index < 6 else 0) for index in range(12)]
    assert not any("lesson" in state or state["pairs"][0]["practice"] for state in states)
    record = quality.assess_quality(stored.db, stored.run.id).records[1]
    assert (record.answers, record.labels, record.checks, record.check_accuracy) == (12, 10, 2, 0.5)
    assert [label.pair_number for label in stored.read(judgments.list_labels)] == [*range(4, 14)]
    assert stored.read(pairs.count_training_pairs) == 15

    open_page(stored).submit_form(f"unmark/{stored.read(gold_pairs.list_gold_pairs)[-1].id}")
    assert quality.assess_quality(stored.db, stored.run.id).records[1].check_accuracy == 1


def test_completion_code_at_quota_persists_after_the_run(stored):
    stored.add_pairs(6)
    stored.update_study(quota=2)
    [(_, secret)] = stored.invite_raters(count=1)
    page = open_page(stored, secret)
    assert len(get_pair_ids(page)) == 2 and page.submit_answer().json["code"] is None
    final_state = page.submit_answer().json
    assert (final_state["phase"], final_state["pairs"], len(final_state["code"])) == ("done", [], 8)
    stored.write(runs.update_run, status="finished")
    assert open_page(stored, secret).get_state()["code"] == final_state["code"]
    stored.update_study(completion_code="LATER")
    assert page.get_state()["code"] == "LATER"


def test_full_label_budget_completes_participants_and_rejects_new_ones(db):
    stored = StoredRun(db, labels=1)
    stored.update_study(completion_code="C0DE")
    link = f"/join/{stored.write(links.open_enrollment)}?participant="
    waiting_guest, active_guest = (FlaskClient(db, link + name) for name in ("a", "b"))
    waiting_guest.get_state(), stored.add_pairs(1)
    assert active_guest.submit_answer().json["code"] == waiting_guest.get_state()["code"] == "C0DE"
    assert (
        waiting_guest.client.get(link + "a", follow_redirects=True).request.path
        == waiting_guest.url
    )
    assert "no more participants" in FlaskClient(db, link + "c").entry.text
    assert open_guest_pages(stored, 1)[0].get_state()["phase"] == "full"


def test_scarce_pairs_are_distributed_and_the_current_pair_stays_first(stored):
    pages = open_guest_pages(stored, 3)
    stored.add_pairs(4)
    assert [get_pair_ids(page) for page in pages] == [[1], [2], [3]]
    stored.add_pairs(20)
    assert [get_pair_ids(page) for page in pages] == [[1, 4, 5], [2, 6, 7], [3, 8, 9]]


def test_only_released_labels_are_leased(stored):
    RunLock(stored.db, stored.run.id)
    first, second = open_guest_pages(stored, 2)
    stored.add_pairs(10)
    stored.write(runs.update_run, labels_released=3, steps=5)
    first.submit_answer(), second.submit_answer(), first.submit_answer()
    assert {first.get_state()["phase"], second.get_state()["phase"]} == {"practising"}
    stored.write(runs.update_run, labels_released=4)
    assert (len(get_pair_ids(first)), len(get_pair_ids(second))) == (1, 0)


def test_idle_tab_releases_its_pairs_and_leases_no_more(stored, advance_clock):
    idle, active = open_guest_pages(stored, 2)
    stored.add_pairs(2)
    assert get_pair_ids(idle) == [1]
    advance_clock(leases.LEASE_SECONDS + 1)
    assert get_pair_ids(idle, away=True) == [1]  # no other rater has requested it yet
    assert get_pair_ids(active) == [1, 2]
    stored.add_pairs(5)
    assert idle.get_state(away=True)["phase"] == "away"
    assert get_pair_ids(idle) == [3, 4, 5]


def test_overlap_pair_is_unanswerable_once_other_raters_are_absent(stored, advance_clock):
    present_guest, _ = open_guest_pages(stored, 2)
    stored.add_pairs(2, opinions=2)
    present_guest.submit_answer()
    assert stored.read(pairs.list_unanswerable_pair_ids) == []
    advance_clock(60), present_guest.get_state()
    assert stored.read(pairs.list_unanswerable_pair_ids) == [1]


def test_reported_clip_gives_no_label(stored):
    stored.add_pairs(1)
    open_guest_pages(stored, 1)[0].submit_answer("left", report="Black frames")
    assert stored.read(judgments.count_labels) == (1, 0, 0)


def test_user_text_is_escaped_on_every_page(stored):
    stored.add_pairs(1)
    markup = "</textarea><script>x</script>"
    stored.update_study(consent=markup, instructions=markup, completion_code=f'">{markup}')
    researcher = open_page(stored)
    links_page = researcher.submit_form("invite", count=0, names=f"\r\n{markup}\r\n").text
    page = FlaskClient(stored.db, re.search(r"/enter/[\w-]+", links_page)[0])
    page.post("consent", version=1), page.post("begin")
    page.submit_answer("left", report=markup)
    researcher.submit_form("mark", pair=1, purpose="practice", better="first", note=markup)

    study = f"/runs/{stored.run.uid}/"
    documents = [researcher.client.get(study + path).text for path in ("study", "marks")]
    documents += [
        links_page,
        page.client.get(page.url).text,
        researcher.submit_form("forget", name=markup).text,
    ]
    assert all(html.escape(markup) in text and "<script>x" not in text for text in documents)
    assert f"</b> {html.escape(markup)}" in documents[0]


@pytest.fixture
def guest(stored):
    """The page of rater-1, who has answered one of two pairs."""
    stored.add_pairs(2)
    [page] = open_guest_pages(stored, 1)
    page.submit_answer()
    return page


def test_exclude_and_include_forms_change_the_label_count(stored, guest):
    researcher = open_page(stored)
    for action, label_count, phase in ("exclude", 0, "done"), ("include", 1, "comparing"):
        researcher.submit_form(action, name="rater-1")
        assert stored.read(judgments.count_labels).labels == label_count
        assert guest.get_state()["phase"] == phase


def test_relink_form_replaces_the_link_and_keeps_the_answers(stored, guest):
    response = open_page(stored).submit_form("relink", name="rater-1")
    link = re.search(r"/enter/[\w-]+", response.text)[0]
    assert guest.post("state").status_code == 403
    assert FlaskClient(stored.db, link).get_state()["answers"] == 1


def test_open_form_is_rejected_while_the_study_link_is_open(stored):
    researcher = open_page(stored)
    assert "/join/" in researcher.submit_form("open").text
    assert researcher.submit_form("open").status_code == 409


def test_terms_form_validates_and_stores_values(stored):
    researcher = open_page(stored)
    refusal = researcher.submit_form("terms", overlap="20", consent="A long text").text
    assert "overlap cannot be" in refusal and ">A long text</textarea>" in refusal
    assert "are saved" in researcher.submit_form("terms", True, overlap="0.2", quota="5").text
    study = stored.read(runs.get_run).study
    assert (study.overlap, study.quota) == (0.2, 5)


def test_forget_form_erases_only_after_confirmation(stored, guest):
    researcher = open_page(stored)
    assert "cannot be undone" in researcher.submit_form("forget", name="rater-1").text
    assert len(stored.list_rows(schema.judgments)) == 1
    assert "backups and exports" in researcher.submit_form("forget", name="rater-1", sure="").text
    assert stored.list_rows(schema.judgments) == []


def test_blind_comparison_is_rated_after_the_run_and_not_trained_on(stored):
    stored.write(runs.update_run, status="finished")
    sides = (
        comparisons.ComparedAgent(name, 7, [(b"", b"video", None)] * 12)
        for name in ("alpha", "beta")
    )
    stored.write(comparisons.add_comparison, *sides)
    [page] = open_guest_pages(stored, 1)
    assert not re.search("alpha|beta", page.post("state").text + page.client.get(page.url).text)
    page.post("undo", judgment=page.submit_answer().json["undo"])
    page.submit_answer("cant_tell")
    states = [submit_preference(stored, page, preference) for preference in [1] * 8 + [0.5, 0.5, 0]]
    [result] = stored.read(comparisons.list_results)
    assert (result.wins, result.ties, result.losses, result.win_rate) == (8, 2, 1, 9 / 11)
    assert "12 of 12 pairs answered: wins 8 (39% to 86%), ties 2" in str(result)
    assert result.cant_tell == 1
    assert "12 of 12" in open_page(stored).client.get(f"/runs/{stored.run.uid}/study").text
    assert (result.low, result.high) == pytest.approx((0.523, 0.949), abs=1e-3)
    assert states[-1]["phase"] == "done"
    assert stored.read(judgments.list_labels) == []
    assert stored.read(judgments.count_labels) == (0, 0, 0)


def test_repeated_cant_tell_exhausts_the_rater_and_warns_the_researcher(stored):
    stored.add_pairs(32)
    [page] = open_guest_pages(stored, 1)
    phases = [page.submit_answer("cant_tell").json["phase"] for _ in range(30)]
    assert phases[-2:] == ["comparing", "done"]
    assert quality.assess_quality(stored.db, stored.run.id).records[1].cant_tell_share == 1
    assert (
        "No invited rater can give more" in open_page(stored).submit_form("terms", follow=True).text
    )


def test_terms_form_changes_only_edited_fields(stored):
    stored.add_pairs(1)
    [page] = open_guest_pages(stored, 1)
    page.post("begin")
    stored.update_study(instructions="Set elsewhere")
    open_page(stored).submit_form(
        "terms", instructions="", was_instructions="", quota=5, was_quota=0
    )
    assert (page.get_state()["text"], page.get_state()["quota"]) == ("Set elsewhere", 5)


def test_comparison_pairs_of_an_excluded_rater_are_reassigned(stored):
    side = comparisons.ComparedAgent("run", 1, [(b"arrays", b"video", None)])
    stored.write(comparisons.add_comparison, side, side)
    first, second = open_guest_pages(stored, 2)
    first.submit_answer()
    assert get_pair_ids(second) == []
    open_page(stored).submit_form("exclude", name="RATER-1")
    assert get_pair_ids(second) == [1]
    open_page(stored).submit_form("include", name="rater-1")
    assert get_pair_ids(second) == []


@pytest.mark.parametrize(("names", "expected"), [("Ann\nBo", ["Ann", "Bo"]), ("", ["rater-1"])])
def test_invitation_adds_an_unnamed_rater_only_if_there_are_no_names(stored, names, expected):
    open_page(stored).submit_form("invite", names=names, count="")
    assert [row.name for row in stored.list_rows(schema.raters)][1:] == expected


def test_rater_who_never_came_is_not_started_even_after_the_run(stored, guest):
    stored.invite_raters("absent")
    for run_status, expected in ("stopped", "active"), ("finished", "done"):
        stored.write(runs.update_run, status=run_status)
        records = quality.assess_quality(stored.db, stored.run.id).records[1:]
        assert [record.status for record in records] == [expected, "not started"]
