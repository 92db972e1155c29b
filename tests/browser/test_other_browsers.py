"""The main flows in Firefox and WebKit, by WebDriver: Playwright drives only its own builds."""

import os
import shutil
import subprocess
import sys

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from rlhf.storage.repositories import metrics, runs
from tests.browser.interactions import HAS_PLAYED, list_answers
from tests.support.polling import wait_until

# WebKitGTK's and Firefox's windows cannot be narrower than 450 to 500 pixels.
SIZES = {"desktop": (1280, 800), "phone": (400, 800)}
COMMAND_TIMEOUT_SECONDS = 60  # by default, a browser that hangs would hang the test


def find_program(name):
    path = os.pathsep.join([f"{sys.prefix}/geckodriver/bin", os.environ["PATH"]])
    return shutil.which(name, path=path) or pytest.skip(f"`make browser` installs {name}")


@pytest.fixture(scope="module")
def firefox():
    """It blocks all autoplay, even of muted video, until the page has been clicked."""
    options = webdriver.FirefoxOptions()
    options.binary_location = find_program("firefox-esr")
    options.add_argument("--headless")
    options.set_preference("media.autoplay.default", 5)
    with webdriver.Firefox(
        options, webdriver.FirefoxService(find_program("geckodriver"))
    ) as driver:
        yield driver


@pytest.fixture(scope="module")
def webkit():
    program, command = find_program("WebKitWebDriver"), [find_program("Xvfb"), "-displayfd", "1"]
    with subprocess.Popen([*command, "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True) as x:
        environment = {"DISPLAY": f":{x.stdout.readline().strip()}"}
        environment["WEBKIT_DISABLE_COMPOSITING_MODE"] = "1"  # which is slow in software
        service = webdriver.WebKitGTKService(program, env=os.environ | environment)
        try:
            with webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service) as driver:
                yield driver
        finally:
            x.terminate()


@pytest.fixture(params=[f"{name}-{size}" for name in ("firefox", "webkit") for size in SIZES])
def driver(request):
    name, size = request.param.split("-")
    (driver := request.getfixturevalue(name)).set_window_size(*SIZES[size])
    driver.command_executor.client_config.timeout = COMMAND_TIMEOUT_SECONDS
    yield driver
    driver.get("about:blank")


def wait_for_script(driver, expression):
    return wait_until(lambda: driver.execute_script(f"return {expression}"))


def find_visible(driver, selector):
    return wait_for_script(
        driver, f"[...document.querySelectorAll('{selector}')].find(e => e.getClientRects().length)"
    )


def test_participant_rates_undoes_and_returns_to_prolific(stored, prolific, driver):
    driver.get(prolific.start_url)
    find_visible(driver, "#agree").click()
    wait_for_script(driver, HAS_PLAYED)
    assert driver.execute_script("return document.documentElement.scrollHeight <= innerHeight")
    find_visible(driver, "[data-answer=right]").click()
    wait_until(lambda: list_answers(stored))
    ActionChains(driver).send_keys("z").perform()
    wait_for_script(driver, "document.getElementById('notice').textContent.includes('Undone')")
    for count, key in enumerate([Keys.ARROW_LEFT, Keys.ARROW_UP], 2):
        wait_for_script(driver, HAS_PLAYED)
        ActionChains(driver).send_keys(key).perform()
        wait_until(lambda count=count: len(list_answers(stored)) == count)
    assert wait_until(lambda: prolific.submissions) == ["COMPLETED"]
    assert list_answers(stored) == ["right", "left", "tie"]


def test_run_is_charted_and_updated_live(stored, address, driver):
    stored.write(metrics.add_metrics, 1, {"true_return": 1})
    driver.get(address.make_entry_url(stored.secret))
    driver.get(f"{address.base_url}/runs/")
    # A click can miss while the window is still being resized.
    checkbox_selector = "[type=checkbox][name=run]"
    wait_until(
        lambda: "run=" in driver.current_url or find_visible(driver, checkbox_selector).click()
    )
    driver.execute_script("arguments[0].scrollIntoView()", find_visible(driver, ".plot"))
    find_visible(driver, ".plot .trace")
    stored.write(metrics.add_metrics, 2, {"true_return": 5})
    stored.write(runs.update_run, steps=2, status="finished")
    wait_for_script(driver, "document.querySelector('.plot').data[0].y[1] == 5")
    assert "finished" in find_visible(driver, "tbody tr").text
    assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_firefox_that_blocks_autoplay_offers_a_play_button(stored, address, video, firefox):
    stored.add_pairs(1, video)
    firefox.get(address.make_entry_url(stored.secret))
    find_visible(firefox, "#start").click()
    wait_for_script(firefox, HAS_PLAYED)
    ActionChains(firefox).send_keys(Keys.ARROW_LEFT).perform()
    assert wait_until(lambda: list_answers(stored)) == ["left"]
