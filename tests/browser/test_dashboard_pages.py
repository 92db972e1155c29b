"""The dashboard's pages."""

import re

import pytest
from playwright.sync_api import expect

import rlhf
from rlhf.storage.repositories import checkpoints, judgments, links, log_entries, metrics, runs
from rlhf.storage.repositories.checkpoints import Checkpoint
from tests.browser.interactions import PORTRAIT
from tests.support.polling import wait_until
from tests.support.queries import find_latest_checkpoint, query_run
from tests.support.reviews import add_review
from tests.support.settings import TINY, TINY_FLAGS
from tests.support.stored_run import StoredRun

MARKUP_NAME = "<b>&amp; %{y}</b>"


def wait_for_chart(page, title):
    plot = page.get_by_role("region", name=title, exact=True).locator(".plot")
    plot.scroll_into_view_if_needed()
    expect(plot.locator(".trace").first).to_be_attached()
    return plot


def open_run_list(db, address, page):
    with db.write() as tx:
        secret = links.create_master_secret(tx)
    page.goto(address.make_entry_url(secret))


@pytest.fixture
def three_runs(db, address, page):
    """Two seeds, and a run with markup in its name. `page` is on the list of runs."""
    cases = [("a", {"seed": 1}), ("b", {"seed": 2}), (MARKUP_NAME, {"gamma": 0.5})]
    stored_runs = [StoredRun(db, name, **settings) for name, settings in cases]
    for scale, stored in enumerate(stored_runs, 1):
        for step in 1, 2, 3:
            stored.write(metrics.add_metrics, step, {"labels": step, "true_return": scale * step})
    open_run_list(db, address, page)
    return stored_runs


def read_plot(page, expression):
    return wait_for_chart(page, "True return").evaluate(f"plot => {expression}")


def test_overlay_is_configured_and_restored_from_its_url(three_runs, page):
    page.get_by_label("Chart all shown runs").check()
    legend = wait_for_chart(page, "True return").locator(".legendtext")
    expect(legend).to_have_text(["hopper gamma=0.98 (2 seeds)", MARKUP_NAME])
    page.get_by_label("Search").fill("seed=2")
    expect(page.locator("tbody th")).to_have_text(["b"])
    page.get_by_role("combobox", name="Against").select_option("labels")
    page.get_by_label("Seeds").select_option("apart")
    expect(legend).to_have_text(["a", "b", MARKUP_NAME])
    page.get_by_label("Smoothing").fill("0.5")
    page.get_by_role("button", name="Log").click()
    page.locator(".legendtoggle").first.click()
    page.wait_for_url(re.compile("hide="))
    box = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50), page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 50, steps=3), page.mouse.up()
    page.wait_for_url(re.compile("zoom="))

    page.reload()
    expect(page.locator("tbody th")).to_have_text(["b"])
    lines = read_plot(page, "plot.data.filter(t => t.name).map(t => [t.visible, t.y[1]])")
    assert lines == [["legendonly", 2.5 / 1.5], [True, 5 / 1.5], [True, 7.5 / 1.5]]
    layout = read_plot(page, "plot.layout")
    assert (layout["yaxis"]["type"], layout["xaxis"]["title"]["text"]) == ("log", "labels")
    assert layout["xaxis"]["range"] == pytest.approx([2, 2.8], abs=0.05)
    for name, signature in ("CSV", b"b,3.0,6.0"), ("PNG", b"\x89PNG"):
        with page.expect_download() as download:
            page.get_by_text(name, exact=True).click()
        assert signature in download.value.path().read_bytes()
    assert page.errors == []


@pytest.mark.parametrize("page", [PORTRAIT], indirect=True, ids=["phone"])
def test_tapped_value_survives_a_live_update(three_runs, page):
    expect(page.locator("tbody .dot").first).to_be_in_viewport()
    page.get_by_label("Chart b").tap()
    plot = wait_for_chart(page, "True return")
    plot.locator(".nsewdrag").tap(force=True)
    expect(plot.locator(".hoverlayer text")).to_have_text(["2", "4"])
    three_runs[1].write(metrics.add_metrics, 4, {"true_return": 8})
    three_runs[1].write(runs.update_run, steps=4)
    page.wait_for_function("() => document.querySelector('.plot').data[0].y.length == 4")
    expect(plot.locator(".hoverlayer")).to_have_text(re.compile("^(24|36)$"))  # x, then y


def test_live_updates_keep_playback_focus_and_selection(stored, address, page, video):
    stored.add_pairs(3, video)
    stored.record_answers(stored.rater, "left left left")
    add_review(stored, 2)
    open_run_list(stored.db, address, page)
    page.goto(f"{address.base_url}/runs/{stored.run.uid}/reward")
    dispute = page.locator("#judgment-2")
    dispute.locator("video").first.press("Enter")
    dispute.locator(".caption").select_text()
    dispute.get_by_role("button", name="Neither").focus()
    read_usage = """figure => [
        figure.querySelector("video").paused, `${getSelection()}`, document.activeElement.value]"""
    usage = dispute.evaluate(read_usage)
    assert usage[0] is False and "Pair 2" in usage[1] and usage[2] == "tie"

    add_review(stored, 3)
    expect(page.locator("#judgment-3")).to_be_attached()
    assert dispute.evaluate(read_usage) == usage
    add_review(stored, 1)  # which no longer disputes the pair in use
    expect(page.locator("#disputes")).to_contain_text("Disputed (1)")
    assert dispute.evaluate(read_usage) == usage
    dispute.locator("video").first.press("Enter")
    page.evaluate("getSelection().empty(), document.activeElement.blur()")
    expect(dispute).not_to_be_attached()


def test_finished_run_shows_episodes_and_disputes_that_can_be_corrected(start_command, page):
    settings = TINY | {"labels": 40, "steps": 2048, "seed": 1}
    rlhf.train("reacher", name="run", rater="mistaken", clip_seconds=0.2, **settings)
    page.goto(start_command("serve", "--no-browser", "--port=0").link)
    page.get_by_role("link", name="run", exact=True).click()
    expect(page.locator("#episode h2")).to_have_text("The agent at step 2,048")
    video, trace = page.locator("#episode video"), page.locator("#episode svg")
    page.wait_for_function("() => document.querySelector('#episode video').currentTime > 0")
    trace.click(position={"x": 0.75 * trace.bounding_box()["width"], "y": 10})
    assert video.evaluate("v => v.currentTime / v.duration") == pytest.approx(0.75, abs=0.01)
    page.wait_for_function(
        "() => /7[3-6]/.test(document.querySelector('.cursor').style.transform.slice(11, 13))"
    )
    page.locator("#strip").get_by_role("button", name="512", exact=True).click()
    expect(page.locator("#episode h2")).to_have_text("The agent at step 512")
    for title in "Answers", "Where the time goes":
        wait_for_chart(page, title)
    expect(page.locator("#commands")).to_contain_text(
        "rlhf train reacher --name run --rater mistaken"
    )
    expect(page.locator("#log")).to_contain_text("Finished at step 2,048")

    page.get_by_role("link", name="Reward").click()
    wait_for_chart(page, "Reliability"), wait_for_chart(page, "Drift from the labels")
    expect(page.locator("#galleries video")).to_have_count(12)
    original_labels, dispute = (
        query_run(judgments.list_labels),
        page.locator("#disputes figure").first,
    )
    expect(dispute.locator("video")).to_have_count(2)
    dispute.get_by_role("button", name="Neither").click()
    expect(dispute).to_contain_text("Corrected to")
    assert [
        label.preference for label in {*query_run(judgments.list_labels)} - {*original_labels}
    ] == [0.5]
    assert page.errors == []


def test_live_run_is_paused_continued_and_stopped(start_command, page):
    options = "--name=run", "--rater=oracle", "--labels=20", "--steps=3000000", "--dashboard"
    trainer = start_command("train", "reacher", *options, "--port=0", *TINY_FLAGS)
    page.goto(trainer.link)
    wait_for_chart(page, "Steps per second")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("h1")).to_have_text("Paused", use_inner_text=True)
    paused_step = query_run(runs.get_run).steps
    expect(page.locator("#episode video")).to_be_visible()
    assert query_run(runs.get_run).steps == query_run(find_latest_checkpoint).step == paused_step
    page.get_by_role("button", name="Continue").click()
    wait_until(lambda: query_run(runs.get_run).steps > paused_step)
    assert page.errors == []

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("alert")).to_contain_text("rlhf serve")
    expect(page.locator("#status")).to_contain_text("rlhf resume run", use_inner_text=True)
    expect(page.locator("h1")).not_to_have_text("Stopping", use_inner_text=True)
    assert trainer.wait() == 130 and query_run(runs.get_run).status == "stopped"


def test_empty_run_list_shows_a_hint(db, address, page):
    open_run_list(db, address, page)
    expect(page.locator("main")).to_contain_text("no runs yet")
    assert page.errors == []


@pytest.mark.parametrize(
    ("reward", "message"),
    [("learned", "No reward model has been fitted"), ("true", "no reward model to check")],
)
def test_new_run_appears_in_the_list_and_has_empty_pages(db, address, page, reward, message):
    open_run_list(db, address, page)
    StoredRun(db, "new", reward=reward)
    page.get_by_role("link", name="All runs").click()
    page.get_by_role("link", name="new", exact=True).click()
    expect(page.locator("main")).to_contain_text("No agent has been saved")
    page.get_by_role("link", name="Reward").click()
    expect(page.locator("main")).to_contain_text(message)
    assert page.errors == []


def test_failed_run_shows_its_errors_and_its_url_survives_a_restart(stored, start_command, page):
    stored.write(runs.update_run, status="failed", activity="The worker has stopped: <i>no GL")
    stored.write(checkpoints.add_checkpoint, Checkpoint(1, b"corrupt"), 10)
    stored.write(log_entries.add_entry, "traceback", "Traceback: <b>line 1")
    server = start_command("serve", "--no-browser", "--port=0")
    page.goto(server.link)
    page.get_by_role("link", name="run", exact=True).click()
    expect(page.locator("main")).to_contain_text("Rendering failed")
    expect(page.locator("#traceback")).to_contain_text("<b>line 1")
    assert page.errors == []

    server.process.terminate(), server.wait()
    assert start_command("serve", "--no-browser").link != server.link
    page.reload()  # neither the port nor the new link is needed
    page.get_by_role("link", name="Reward").click()
    expect(page.locator("main")).to_contain_text("<i>no GL")


def test_reward_hacking_warning_adds_labels(db, address, page):
    stored = StoredRun(db, labels=1)
    stored.add_pairs(1), stored.record_answer(*stored.lease_pairs())
    stored.write(runs.update_run, status="failed")
    stored.write(metrics.add_metrics, 1, {"hacking": 1})
    open_run_list(db, address, page)
    page.goto(f"{address.base_url}/runs/{stored.run.uid}/reward")
    page.get_by_role("button", name="Add 100 labels").click()
    expect(page.locator("#status")).to_contain_text("1 / 101")
    assert page.errors == []


def test_rating_page_and_dashboard_link_to_each_other(served, page):
    page.get_by_role("link", name="Watch").click()
    page.get_by_role("link", name="Compare clips").click()
    expect(page.get_by_role("button", name="Left is better")).to_be_visible()
    assert page.errors == []
