"""A rater's interactions with the rating page."""

from rlhf.storage import schema

VISIBLE_VIDEOS = "[...document.querySelectorAll('.pair:not([hidden]) video')]"
HAS_PLAYED = f"{VISIBLE_VIDEOS}.filter(v => v.currentTime > 0.45 * v.playbackRate).length == 2"
PORTRAIT, LANDSCAPE = {"width": 360, "height": 640}, {"width": 640, "height": 320}


def wait_for_playback(page):
    """Wait until both clips have played for longer than the page's minimum viewing time."""
    page.wait_for_function(f"() => {HAS_PLAYED}")


def wait_for_empty_outbox(page):
    """Wait until the page has processed the response to every answer that it has sent."""
    page.wait_for_function("() => localStorage.length == 0")


def answer_with_keys(page, *keys):
    for key in keys:
        wait_for_playback(page)
        with page.expect_response("**/answer"):
            page.keyboard.press(key)
        wait_for_empty_outbox(page)


def tab_to_button(page, name):
    button = page.get_by_role("button", name=name, exact=True)
    for _ in range(20):
        if button.evaluate("button => button.matches(':focus')"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"20 presses of Tab did not focus the button {name!r}")


def list_answers(stored):
    return [row.answer for row in stored.list_rows(schema.judgments)]
