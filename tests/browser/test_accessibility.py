"""axe-core's checks of every page, in both color schemes."""

import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rlhf.storage.repositories import links, metrics, runs
from tests.browser.interactions import wait_for_playback
from tests.support.reviews import add_episode, add_review

AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")
pytestmark = pytest.mark.skipif(not AXE.exists(), reason="`make browser` installs axe-core")


def list_violations(page):
    """Return the serious and critical ones. Only contrast depends on the color scheme."""
    page.evaluate(AXE.read_text())
    violations = []
    for scheme, options in ("dark", {"runOnly": ["color-contrast"]}), ("light", {}):
        page.emulate_media(color_scheme=scheme)
        violations += page.evaluate("o => axe.run({preload: false, ...o})", options)["violations"]
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    return [(each["id"], node["html"]) for each in serious for node in each["nodes"]]


def test_pages_of_a_participant(served, address, page):
    served.update_study(consent="May we?")
    served.write(runs.update_run, presentation={"advice": ["Watch the foot."]})
    page.goto(address.make_study_url(served.write(links.open_enrollment)))
    assert list_violations(page) == []
    page.get_by_label("Your participant id").fill("p01"), page.keyboard.press("Enter")
    expect(page.locator("#agree")).to_be_visible()
    assert list_violations(page) == []
    page.locator("#agree").click()
    wait_for_playback(page)
    assert list_violations(page) == []


def test_pages_of_the_researcher(served, address, page, video):
    served.record_answers(served.rater, "left")
    served.write(metrics.add_metrics, 1, {"true_return": 1})
    add_review(served, 1), add_episode(served, 1, video)
    uid = served.run.uid
    for path in f"?run={uid}", f"{uid}/", f"{uid}/reward", f"{uid}/study", f"{uid}/marks":
        page.goto(f"{address.base_url}/runs/{path}")
        if path.endswith(uid):
            expect(page.locator(".plot .trace").first).to_be_attached()
        assert list_violations(page) == [], path
