"""Repeated submissions of one rendered form perform one action, and restore nothing."""

import html
import re

from rlhf.core.address import Address
from rlhf.labeling_ui.app import create_app
from rlhf.storage import schema
from rlhf.storage.repositories import gold_pairs, links, raters, runs
from tests.support.flask_client import FlaskClient, open_page


def load_form(stored, action, path="study"):
    """Return a function that submits the first form for `action`, each time to a new server."""
    client = open_page(stored).client
    text = client.get(f"/runs/{stored.run.uid}/{path}").text
    form = next(f for f in re.findall(r"<form.+?</form>", text, re.S) if f'/{action}"' in f)
    inputs = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', form)
    hidden = {name: html.unescape(value) for name, value in inputs}

    def submit_form(**fields):
        client.application = create_app(stored.db, Address())
        return client.post(f"/runs/{stored.run.uid}/{action}", data=hidden | fields)

    submit_form.hidden = hidden
    return submit_form


def find_links(response):
    return re.findall(r"/(?:enter|join)/[\w-]+", response.text)


def get_entry_status(stored, link):
    return FlaskClient(stored.db, link).entry.status_code


def test_repeated_invitation_shows_the_same_links_and_stores_no_secret(stored, read_database_bytes):
    submit_form = load_form(stored, "invite")
    first, second = (find_links(submit_form(count=2, names="Ann")) for _ in range(2))
    assert first == second and [get_entry_status(stored, link) for link in first] == [302] * 3
    assert len(stored.read(raters.list_raters)) == 4
    contents = read_database_bytes()
    for secret in submit_form.hidden["nonce"], *(link.split("/")[-1] for link in first):
        assert secret.encode() not in contents


def test_new_form_or_other_values_create_new_links(stored):
    submit_form = load_form(stored, "invite")
    assert submit_form(count=0).status_code == submit_form(count=0).status_code == 409
    responses = submit_form(count=1), submit_form(count=2), load_form(stored, "invite")(count=1)
    assert len({link for response in responses for link in find_links(response)}) == 4


def test_repeated_invitation_restores_no_revoked_link_or_erased_rater(stored):
    submit_form, researcher = load_form(stored, "invite"), open_page(stored)
    first = find_links(submit_form(count=3))
    researcher.submit_form("revoke", name="rater-1")
    researcher.submit_form("forget", name="rater-2", sure="")
    repeat = submit_form(count=3)
    assert find_links(repeat) == first[2:] and "replaced or erased: 2" in repeat.text
    researcher.submit_form("relink", name="rater-3")
    assert submit_form(count=3).status_code == 409
    assert [get_entry_status(stored, link) for link in first] == [403] * 3
    assert [rater.name for rater in stored.read(raters.list_raters)] == [
        "local",
        "rater-1",
        "rater-3",
    ]


def test_repeated_relink_shows_its_link_until_it_is_replaced(stored):
    stored.invite_raters(count=1)
    submit_form = load_form(stored, "relink")
    [first], [second] = (find_links(submit_form()) for _ in range(2))
    assert first == second and get_entry_status(stored, first) == 302
    [replacement] = find_links(load_form(stored, "relink")())
    assert submit_form().status_code == 409
    assert [get_entry_status(stored, link) for link in (first, replacement)] == [403, 302]


def test_repeated_open_shows_the_same_study_link_and_does_not_reopen_it(stored):
    submit_form = load_form(stored, "open")
    [first], [second] = (find_links(submit_form()) for _ in range(2))
    assert first == second and get_entry_status(stored, first) == 200
    stored.write(links.close_enrollment)
    assert submit_form().status_code == 409 and not stored.read(runs.get_run).enrollment_open
    stored.write(links.open_enrollment)
    assert submit_form().status_code == 409 and get_entry_status(stored, first) == 403


def test_repeated_gold_pair_form_adds_one_pair_and_does_not_restore_it(stored):
    stored.add_pairs(1), stored.record_answer(*stored.lease_pairs())
    submit_form = load_form(stored, "mark", path="marks")
    submit_form(purpose="check", better="first"), submit_form(purpose="check", better="first")
    assert len(stored.list_rows(schema.pairs)) == 2
    stored.write(gold_pairs.remove_gold_pair, stored.read(gold_pairs.list_gold_pairs)[0].id)
    submit_form(purpose="check", better="first")
    assert stored.read(gold_pairs.list_gold_pairs) == []
