import io

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from rlhf.storage.repositories import links
from rlhf.storage.services import participation
from rlhf.storage.services.run_lock import RunLock
from tests.integration.labeling_ui.threaded_server import serve_in_thread
from tests.support.prolific import serve_prolific_mock

TIMEOUT_MS = 120_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="session")
def video():
    """A 1.5 s MP4 with the aspect ratio of a MuJoCo clip, small enough to decode cheaply."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as container:
        stream = container.add_stream("libx264", rate=10, width=96, height=80)
        for index in range(15):
            pixels = np.full((80, 96, 3), 16 * index, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return buffer.getvalue()


@pytest.fixture
def page(browser, request):
    """A page in a new context. `errors` lists its console errors; an exception fails the test.

    An indirect parameter is a phone's viewport.
    """
    # Fewer pixels and no animations reduce the cost of software rendering.
    options = {"device_scale_factor": 0.25, "reduced_motion": "reduce"}
    options["viewport"] = {"width": 1280, "height": 640}
    if viewport := getattr(request, "param", None):
        options |= {"viewport": viewport, "is_mobile": True, "has_touch": True}
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.errors, exceptions = [], []
        page.on("pageerror", exceptions.append)
        page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
        yield page
    assert exceptions == []


@pytest.fixture
def address(db):
    with serve_in_thread(db) as address:
        yield address


@pytest.fixture
def served(stored, address, page, video):
    """A run with five rendered pairs, whose lock this process holds. `page` is on its first."""
    stored.add_pairs(5, video)
    RunLock(stored.db, stored.run.id)
    page.goto(address.make_entry_url(stored.secret))
    return stored


@pytest.fixture
def prolific(stored, address, video, monkeypatch):
    """A mock of Prolific, with a published study of one consent text and a quota of two."""
    stored.add_pairs(5, video)
    stored.update_study(consent="May we?", quota=2, completion_code="C1A2B3")
    RunLock(stored.db, stored.run.id)
    with serve_prolific_mock(address.make_study_url(stored.write(links.open_enrollment))) as mock:
        monkeypatch.setattr(participation, "PROLIFIC_RETURN_URL", mock.completion_url)
        mock.code_types["C1A2B3"] = "COMPLETED"
        yield mock
