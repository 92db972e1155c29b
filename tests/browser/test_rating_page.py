"""The rating page: answers, playback and retries."""

import re

import pytest
from playwright.sync_api import expect

from rlhf.core.task_spec import TaskSource, TaskSpec
from rlhf.storage import schema
from rlhf.storage.repositories import judgments, raters, runs
from rlhf.storage.services.run_lock import RunLock
from tests.browser.interactions import (
    LANDSCAPE,
    PORTRAIT,
    VISIBLE_VIDEOS,
    answer_with_keys,
    list_answers,
    wait_for_empty_outbox,
    wait_for_playback,
)
from tests.support.reviews import add_episode

# As iOS does in Low Power Mode: nothing loads before play(), and play() needs a tap.
REFUSE_AUTOPLAY = """
    const play = HTMLMediaElement.prototype.play;
    addEventListener("click", () => (window.wasTapped = true), true);
    addEventListener("DOMContentLoaded", () => {
        for (const video of document.querySelector("template").content.querySelectorAll("video")) {
            video.preload = "none";
        }
    });
    HTMLMediaElement.prototype.play = function () {
        const refusal = new DOMException("", "NotAllowedError");
        return window.wasTapped ? play.call(this) : Promise.reject(refusal);
    };
"""


def hold_key(page, key):
    """Hold `key` until the next pair accepts answers, and send auto-repeat events to it."""
    wait_for_playback(page)
    page.keyboard.down(key)
    wait_for_empty_outbox(page)
    wait_for_playback(page)
    for _ in range(3):
        page.keyboard.down(key)
    page.keyboard.up(key)
    wait_for_empty_outbox(page)


def open_as_guest_on_phone(served, address, page):
    [(_, secret)] = served.invite_raters(count=1)
    page.set_viewport_size(PORTRAIT)
    page.goto(address.make_entry_url(secret))
    wait_for_playback(page)


def test_arrow_keys_submit_answers(served, page):
    answer_with_keys(page, "ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown")
    assert list_answers(served) == ["left", "right", "tie", "cant_tell"]
    expect(page.locator("#labels-text")).to_have_text("3 / 700")
    assert page.errors == []


def test_undo_shows_the_last_pair_again(served, page):
    answer_with_keys(page, "ArrowLeft", "ArrowDown")
    page.keyboard.press("z")
    expect(page.locator("#notice")).to_contain_text("Undone")
    answer_with_keys(page, "ArrowLeft")
    assert [row.pair_id for row in served.list_rows(schema.judgments)] == [1, 2, 2]
    assert page.errors == []


def test_page_waits_for_the_next_pair_and_continues(stored, address, page, video):
    stored.add_pairs(1, video)
    RunLock(stored.db, stored.run.id)
    page.goto(address.make_entry_url(stored.secret))
    answer_with_keys(page, "ArrowLeft")
    expect(page.locator("#waiting")).to_contain_text("Getting ready")
    expect(page.locator("h1")).to_be_in_viewport()
    stored.add_pairs(1, video)
    answer_with_keys(page, "ArrowUp")
    assert stored.read(judgments.count_labels).labels == 2
    assert page.errors == []


def test_clips_loop_in_sync(served, page):
    page.wait_for_function(f"() => {VISIBLE_VIDEOS}.filter(v => v.ended).length == 2")
    page.wait_for_function(
        f"""() => {{
            const [left, right] = {VISIBLE_VIDEOS};
            return [left, right].every(v => !v.paused && v.currentTime > 0.1)
                && Math.abs(left.currentTime - right.currentTime) < 0.15;
        }}"""
    )
    assert page.errors == []


def test_next_two_pairs_are_preloaded(served, page):
    hidden_videos = page.locator(".pair[hidden] video")
    expect(hidden_videos).to_have_count(4)
    for video in hidden_videos.all():
        expect(video).to_have_js_property("readyState", 4)


def test_page_fits_a_laptop_screen(served, page):
    wait_for_playback(page)
    for selector in "h1", "[data-answer=right]", "footer":
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    "page", [PORTRAIT, LANDSCAPE], indirect=True, ids=["portrait", "landscape"]
)
def test_phone_shows_large_controls_that_do_not_move(served, page):
    wait_for_playback(page)
    report_box = page.locator("#report").bounding_box()
    page.locator("[data-answer=left]").tap()
    is_portrait = page.viewport_size == PORTRAIT
    expect(page.locator("#notice")).to_have_text(
        f"Saved: {'top' if is_portrait else 'left'} is better"
    )
    assert page.locator("#report").bounding_box() == report_box
    for control in page.locator("button:visible, a:visible, input:visible").all():
        expect(control).to_be_in_viewport(ratio=0.99)
        assert min(control.bounding_box()[side] for side in ("width", "height")) >= 44
    assert page.locator(".pair:not([hidden]) video").first.bounding_box()["width"] > 220


def test_held_arrow_key_submits_one_answer(served, page):
    hold_key(page, "ArrowLeft")
    assert list_answers(served) == ["left"]


def test_held_enter_key_submits_one_answer(served, page):
    page.get_by_role("button", name="Right is better").focus()
    hold_key(page, "Enter")
    assert list_answers(served) == ["right"]


def test_double_click_submits_one_answer(served, page):
    wait_for_playback(page)
    page.get_by_text("Right is better").dblclick(delay=200)
    expect(page.locator("#notice")).to_contain_text("right is better")
    wait_for_empty_outbox(page)
    assert list_answers(served) == ["right"]


def test_answer_with_lost_response_is_retried_and_stored_once(served, page):
    page.route("**/answer", lambda route: (route.fetch(), route.abort()))
    wait_for_playback(page)
    page.keyboard.press("ArrowUp")
    expect(page.locator("#notice")).to_contain_text("Not saved yet")
    page.unroute_all(behavior="wait")
    expect(page.locator("#notice")).to_contain_text("Saved")
    assert list_answers(served) == ["tie"]


def test_pending_answer_survives_reload_and_lost_session(served, address, page):
    open_as_guest_on_phone(served, address, page)
    page.route("**/answer", lambda route: route.abort())
    page.get_by_role("button", name="Equally good").click()
    expect(page.locator("#notice.pending")).to_contain_text("Not saved yet")
    page.reload()
    expect(page.locator("#notice.pending")).to_contain_text("Not saved yet")
    page.context.clear_cookies(name=re.compile("rlhf_[0-9a-f]{8}"))
    page.unroute("**/answer")
    expect(page.locator("#labels-text")).to_have_text("1")
    assert (
        list_answers(served) == ["tie"] and served.read(raters.list_raters)[1].completed_count == 1
    )


def test_playback_controls_act_on_both_clips_and_submit_no_answer(served, page):
    wait_for_playback(page)
    page.keyboard.press("p")
    page.wait_for_function(f"() => {VISIBLE_VIDEOS}.every(v => v.paused)")
    page.get_by_label("Position in both clips").fill("50")
    page.keyboard.press("ArrowLeft")
    page.wait_for_function(
        f"() => {VISIBLE_VIDEOS}.every(v => Math.abs(v.currentTime / v.duration - 0.49) < 0.005)"
    )
    page.keyboard.press("s"), page.keyboard.press("p")
    page.wait_for_function(f"() => {VISIBLE_VIDEOS}.every(v => !v.paused && v.playbackRate == 0.5)")
    expect(page.get_by_role("button", name="Speed")).to_contain_text("½")
    assert list_answers(served) == []


def test_refused_autoplay_accepts_no_answer_until_the_clips_are_started(served, page):
    page.add_init_script(REFUSE_AUTOPLAY)
    page.reload()
    expect(page.locator("#start")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#notice")).to_contain_text("Press Play first")
    page.locator("#start").click()
    answer_with_keys(page, "ArrowLeft", "ArrowUp")
    assert list_answers(served) == ["left", "tie"]


def test_clips_that_end_early_are_captioned_and_slowed(served, page):
    with served.db.write() as tx:
        tx.execute(schema.clips.update().values(end_fraction=0.2))
    page.reload()
    page.wait_for_function(
        f"""() => {VISIBLE_VIDEOS}.filter(v => v.playbackRate == 0.25
            && getComputedStyle(v.nextElementSibling).visibility == "visible").length == 2"""
    )
    expect(page.locator("#announcement")).to_contain_text("The left clip ends early")


def test_answers_and_undos_are_kept_in_order_while_the_server_is_slow(served, page):
    held_requests = []
    page.route("**/answer", lambda route: held_requests.append(route), times=1)
    for pair_number, key in enumerate(["ArrowLeft", "ArrowRight", "ArrowUp"], 1):
        expect(page.locator("#announcement")).to_contain_text(f"Pair {pair_number} ")
        wait_for_playback(page)
        page.keyboard.press(key)
    page.locator("#undo").dblclick(force=True)
    assert list_answers(served) == []
    held_requests[0].continue_()
    expect(page.locator("#announcement")).to_contain_text("Pair 2 ")
    expect(page.locator("#labels-text")).to_have_text("1 / 700")
    assert list_answers(served) == ["left", "right", "tie"]
    assert [row.judgment_id for row in served.list_rows(schema.retractions)] == [3, 2]


def test_undo_after_finish_restores_the_budget_and_keeps_the_answers(served, page):
    answer_with_keys(page, "ArrowLeft")
    page.locator("#finish").click(), page.locator("#confirm-finish").click()
    page.get_by_role("button", name="Undo Finish").click()
    expect(page.locator("#labels-text")).to_have_text("1 / 700")
    assert served.list_rows(schema.retractions) == []


def test_researcher_sees_advice_and_the_latest_episode_but_loads_no_chart_library(
    served, page, video
):
    add_episode(served, 640, video)
    served.write(runs.update_run, steps=640, presentation={"advice": ["Watch the <b>foot</b>."]})
    page.reload()
    expect(page.locator("#advice")).to_have_text("Watch the <b>foot</b>.")
    page.get_by_role("button", name="The agent now").click()
    expect(page.get_by_role("dialog")).to_contain_text("after 640 steps")
    page.wait_for_function("() => document.getElementById('latest-large').currentTime > 0")
    assert page.evaluate("window.Plotly") is None and page.errors == []


def test_page_of_a_dataset_mentions_no_agent(stored, address, page):
    fields = {"observation_space": {}, "action_space": {}, "step_seconds": 1, "episode_steps": 1}
    spec = TaskSpec(source=TaskSource(dataset="logs-v0"), **fields)
    stored.write(runs.update_run, task_spec=spec.model_dump())
    RunLock(stored.db, stored.run.id)
    page.goto(address.make_entry_url(stored.secret))
    expect(page.locator("#waiting")).to_contain_text("The recordings are being read")
