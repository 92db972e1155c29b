"""The Forget page lists what it will erase, and erases nobody else."""

import re

import pytest

from rlhf.storage import schema
from rlhf.storage.repositories import raters
from tests.support.flask_client import open_page
from tests.support.stored_run import StoredRun


def add_participant(stored, answer_count):
    rater = stored.write(raters.get_or_create_rater, "p01", "participant")
    stored.add_pairs(answer_count)
    for lease in stored.lease_pairs(answer_count, rater=rater):
        stored.record_answer(lease, rater=rater)


@pytest.fixture
def researcher(stored):
    add_participant(stored, 2)
    add_participant(StoredRun(stored.db, "other"), 3)
    return open_page(stored)


def read_table(text, table_id):
    body = re.search(rf'id="{table_id}".+?<tbody>(.+?)</tbody>', text, re.S)[1]
    return re.sub("<.+?>", " ", body).split()


def load_confirmation(researcher):
    text = researcher.submit_form("forget", name="p01").text
    return {"name": "p01", "sure": "", "person": re.findall(r'"person" value="(\w+)"', text)}


def test_plan_lists_runs_and_answer_counts_and_erases_nothing(stored, researcher):
    text = researcher.submit_form("forget", name="p01").text
    assert read_table(text, "erased") == ["run", "p01", "2"]
    assert read_table(text, "namesakes") == ["other", "p01", "3"]
    assert '<input type="checkbox" name="shared_id">' in text
    assert len(stored.list_rows(schema.judgments)) == 5


@pytest.mark.parametrize(("choice", "remaining_count"), [({}, 3), ({"shared_id": "on"}, 0)])
def test_rater_of_another_run_is_erased_only_with_shared_id(
    stored, researcher, choice, remaining_count
):
    response = researcher.submit_form("forget", **load_confirmation(researcher), **choice)
    assert "p01 has been erased" in response.text
    assert len(stored.list_rows(schema.judgments)) == remaining_count


def test_repeated_confirmation_keeps_a_new_rater_with_that_name(stored, researcher):
    form = load_confirmation(researcher)
    assert all("has been erased" in researcher.submit_form("forget", **form).text for _ in range(2))
    stored.write(raters.get_or_create_rater, "p01", "participant")
    researcher.submit_form("forget", **form)
    assert stored.write(raters.find_rater, "p01")


def test_unlisted_rater_with_the_same_id_is_not_erased(stored, researcher):
    form = load_confirmation(researcher)
    add_participant(StoredRun(stored.db, "later"), 1)
    assert researcher.submit_form("forget", **form, shared_id="on").status_code == 409
    assert len(stored.list_rows(schema.judgments)) == 6
