"""Each way in which a submission ends, from a mock of Prolific and back to it."""

import pytest
from playwright.sync_api import expect

from rlhf.storage.repositories import gold_pairs, links
from tests.browser.interactions import PORTRAIT, answer_with_keys, wait_for_playback


@pytest.mark.parametrize("page", [None, PORTRAIT], indirect=True, ids=["desktop", "phone"])
def test_completed_submission_is_redirected_once(prolific, page):
    page.goto(prolific.start_url)
    page.get_by_role("button", name="I agree").click()
    for answer in "left", "tie":
        wait_for_playback(page)
        page.locator(f"[data-answer={answer}]").click()
    expect(page.locator("#outcome")).to_have_text("COMPLETED")
    assert prolific.submissions == ["COMPLETED"]


def test_declining_asks_for_a_return_or_gives_the_no_consent_code(stored, prolific, page):
    page.goto(prolific.start_url)
    page.get_by_role("button", name="I do not agree").click()
    expect(page.locator("#waiting")).to_contain_text("return your submission")
    page.get_by_role("button", name="Read it again").click()
    stored.update_study(no_consent_code="NO&1")
    prolific.code_types["NO&1"] = "NO_CONSENT"
    page.get_by_role("button", name="I do not agree").click()
    page.get_by_role("link", name="Return to Prolific").click()
    expect(page.locator("#outcome")).to_have_text("NO_CONSENT")


def test_failed_check_is_redirected_with_its_own_code(stored, prolific, page):
    stored.write(gold_pairs.add_gold_pair, 1, "check", 0.5, "")
    stored.update_study(check_every=1, max_failed_checks=1, failed_check_code="FAIL")
    prolific.code_types["FAIL"] = "FAILED_ATTENTION_CHECK"
    page.goto(prolific.start_url)
    page.get_by_role("button", name="I agree").click()
    answer_with_keys(page, "ArrowLeft")
    expect(page.locator("#outcome")).to_have_text("FAILED_ATTENTION_CHECK")


def test_latecomer_is_asked_to_return_the_submission(stored, prolific, page):
    stored.write(links.close_enrollment)
    page.goto(prolific.start_url)
    expect(page.locator("main")).to_contain_text("return your submission")
