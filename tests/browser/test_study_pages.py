"""The study pages, and a participant's path through a study."""

from playwright.sync_api import expect

from rlhf.storage import schema
from rlhf.storage.repositories import gold_pairs, links
from tests.browser.interactions import (
    answer_with_keys,
    tab_to_button,
)


def activate_with_keyboard(page, name):
    tab_to_button(page, name)
    page.keyboard.press("Enter")


def test_participant_completes_study_by_keyboard(served, page, video):
    served.add_pairs(1, video)  # in place of the one that marking retires
    page.get_by_role("link", name="Study").click()
    page.locator("[name=consent]").fill("May we keep <b>your</b> answers?")
    page.get_by_label("Instructions").fill("Look at the foot.")
    page.get_by_label("Quota").fill("2")
    page.locator("[name=completion_code]").fill("C0DE")
    page.get_by_role("button", name="Save the terms").click()
    page.get_by_role("link", name="Practice and checks").click()
    page.get_by_label("Neither").first.check()
    page.get_by_label("Note, for practice").first.fill("They are <i>the same</i>.")
    page.get_by_role("button", name="Use for practice").first.click()
    page.get_by_role("link", name="Study").click()
    page.get_by_role("button", name="Open a study link").click()
    link = page.locator(".links code").inner_text()
    assert len(served.read(gold_pairs.list_gold_pairs)) == 1

    page.context.clear_cookies()
    page.goto(link)
    page.keyboard.press("Tab"), page.keyboard.type("abc123\n")
    expect(page.locator("#onboarding")).to_contain_text("<b>your</b>")
    activate_with_keyboard(page, "I agree")
    expect(page.locator("#onboarding")).to_contain_text("Look at the foot")
    activate_with_keyboard(page, "Begin")
    answer_with_keys(page, "ArrowLeft")
    expect(page.locator("#feedback")).to_contain_text(
        "Not quite: equally good. They are <i>the same"
    )
    page.keyboard.press("Enter")
    expect(page.locator("#practice")).to_be_hidden()
    answer_with_keys(page, "ArrowRight")
    page.keyboard.press("b"), page.keyboard.type("zebra spots")
    activate_with_keyboard(page, "Report and skip")
    expect(page.locator("#waiting")).to_contain_text("C0DE")
    answers = [(row.answer, row.report) for row in served.list_rows(schema.judgments)]
    assert answers == [("left", None), ("right", None), ("cant_tell", "zebra spots")]
    assert page.errors == []


def test_reload_after_relink_shows_the_same_link(served, page):
    served.invite_raters("Ann")
    page.get_by_role("link", name="Study").click()
    page.get_by_role("button", name="Manage Ann").click()
    page.get_by_role("button", name="Relink Ann").click()
    link = page.locator(".links code").inner_text()
    page.reload()
    expect(page.locator(".links code")).to_have_text(link)
    page.goto(link)
    expect(page.locator("main")).to_have_attribute("data-role", "guest")


def test_typed_id_rejoins_only_with_its_cookie(served, address, page):
    link = address.make_study_url(served.write(links.open_enrollment))

    def join_study(participant_id):
        page.goto(link)
        page.get_by_label("Your participant id").fill(participant_id)
        page.get_by_role("button", name="Continue").click()

    for participant_id in "p01", "P01":
        join_study(participant_id)
        expect(page.get_by_role("button", name="Left is better")).to_be_visible()
    page.context.clear_cookies()
    join_study("P01")
    expect(page.locator("main")).to_contain_text("already in use")
