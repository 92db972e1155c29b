"""The rating page with a real trainer process."""

import signal

import pytest
from playwright.sync_api import expect

from rlhf.storage.repositories import judgments, runs
from tests.browser.interactions import (
    VISIBLE_VIDEOS,
    answer_with_keys,
    wait_for_empty_outbox,
    wait_for_playback,
)
from tests.support.polling import wait_until
from tests.support.queries import find_latest_checkpoint, query_run
from tests.support.settings import TINY_FLAGS, TINY_GAME_FLAGS

FLAGS = "--name=run", "--no-browser", "--port=0", "--clip-seconds=0.6", *TINY_FLAGS


def test_researcher_finishes_early_then_adds_labels_and_dismisses(start_command, page):
    trainer = start_command("train", "reacher", "--labels=8", "--steps=4096", *FLAGS)
    page.goto(trainer.link)
    expect(page.locator("h1")).to_contain_text("red dot")
    expect(page.locator("#advice")).to_contain_text("equally good")
    answer_with_keys(page, *["ArrowLeft"] * 4)
    page.get_by_role("button", name="Finish with my answers so far").click()
    page.get_by_role("button", name="Finish", exact=True).click()
    page.wait_for_function("() => document.getElementById('result').currentTime > 0")
    first_run = query_run(runs.get_run)
    assert (first_run.status, first_run.schedule.labels) == ("finished", 4)

    first_result = page.locator("#result").get_attribute("src")
    page.get_by_label("Not there yet?").fill("2")
    page.get_by_role("button", name="Teach more").click()
    answer_with_keys(page, *["ArrowRight"] * 2)
    expect(page.locator("#result")).not_to_have_attribute("src", first_result)
    assert query_run(judgments.count_labels).labels == 6
    assert query_run(runs.get_run).steps > first_run.steps

    page.locator("#dismiss").click()
    expect(page.locator("#waiting")).to_contain_text("All done")
    assert trainer.wait() == 0
    assert page.errors == []


def test_answer_given_while_trainer_is_stopped_is_stored_after_resume(start_command, page):
    trainer = start_command("train", "reacher", "--labels=12", *FLAGS)
    page.goto(trainer.link)
    answer_with_keys(page, "ArrowLeft")
    wait_for_playback(page)
    trainer.process.send_signal(signal.SIGINT)
    trainer.wait()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#notice")).to_contain_text("Not saved yet")
    start_command("resume", "run", "--no-browser")  # on the same port, without being told
    wait_for_empty_outbox(page)
    assert query_run(judgments.count_labels).labels == 2
    answer_with_keys(page, "ArrowUp")
    assert query_run(judgments.count_labels) == (3, 3, 1)


def test_atari_labeling_continues_after_kill_and_resume(start_command, page):
    arguments = "--name=run", "--no-browser", "--port=0", "--labels=6", "--steps=1500"
    arguments += "--first-fit=1", "--candidates=2", "--width=32"
    trainer = start_command("train", "seaquest", *arguments, *TINY_GAME_FLAGS)
    page.goto(trainer.link)
    expect(page.locator("h1")).to_contain_text("oxygen")
    wait_for_playback(page)
    video_formats = page.evaluate(
        f"{VISIBLE_VIDEOS}.map(v => [v.videoWidth, v.videoHeight, v.duration])"
    )
    assert video_formats == [[960, 576, pytest.approx(25 / 15, abs=0.01)]] * 2
    expect(page.get_by_role("button", name="Left is better")).to_be_in_viewport(ratio=1)
    answer_with_keys(page, "ArrowLeft", "ArrowUp", "ArrowRight")
    checkpoint = wait_until(lambda: query_run(find_latest_checkpoint))
    labels = query_run(judgments.list_labels)
    assert page.errors == []

    trainer.process.kill()
    trainer.wait()
    page.goto(start_command("resume", "run", "--no-browser", "--port=0").link)
    answer_with_keys(page, *["ArrowLeft"] * 3)
    page.wait_for_function("() => document.getElementById('result').currentTime > 0")
    assert query_run(judgments.list_labels)[:3] == labels
    assert query_run(judgments.count_labels).labels == 6
    assert query_run(runs.get_run).status == "finished"
    assert query_run(find_latest_checkpoint).step > checkpoint.step
