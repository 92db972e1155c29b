"""Space pauses, and Space or Enter activates only a button that was focused from the keyboard."""

import pytest
from playwright.sync_api import expect

from rlhf.storage import schema
from tests.browser.interactions import (
    answer_with_keys,
    list_answers,
    tab_to_button,
    wait_for_playback,
)


def assert_space_pauses_after_enter(page):
    wait_for_playback(page)
    page.keyboard.press("Enter"), page.keyboard.press("Space")
    expect(page.locator("#pause")).to_contain_text("Play")


def test_space_pauses_after_click_on_answer(served, page):
    wait_for_playback(page)
    tab_to_button(page, "Equally good")
    page.get_by_text("Left is better").click()
    expect(page.locator("#notice")).to_contain_text("Saved")
    assert_space_pauses_after_enter(page)
    page.keyboard.press("Space")
    expect(page.locator("#pause")).to_contain_text("Pause")
    assert list_answers(served) == ["left"]


def test_space_pauses_after_click_on_undo(served, page):
    answer_with_keys(page, "ArrowLeft", "ArrowRight")
    page.locator("#undo").click()
    expect(page.locator("#notice")).to_contain_text("Undone")
    assert_space_pauses_after_enter(page)
    assert len(served.list_rows(schema.retractions)) == 1


def test_space_pauses_after_drag_off_button(served, page):
    wait_for_playback(page)
    page.get_by_text("Left is better").hover()
    page.mouse.down(), page.mouse.move(5, 300), page.mouse.up()
    assert_space_pauses_after_enter(page)
    assert list_answers(served) == []


@pytest.mark.parametrize("key", ["Enter", "Space"])
def test_focused_button_is_activated_until_a_shortcut_is_used(served, page, key):
    wait_for_playback(page)
    tab_to_button(page, "Equally good")
    answer_with_keys(page, key, key, "ArrowLeft")
    assert_space_pauses_after_enter(page)
    assert list_answers(served) == ["tie", "tie", "left"]
