"""A client for the web app that needs no server or browser."""

import re

from rlhf.core.address import Address
from rlhf.labeling_ui.app import create_app


class FlaskClient:
    """Follows an access link, and makes the requests that the rating page makes."""

    def __init__(self, db, path, address=None):
        self.client = create_app(db, address or Address()).test_client()
        self.entry = self.client.get(path)
        self.url = self.entry.location
        match = self.url and re.search(r'data-token="(.+?)"', self.client.get(self.url).text)
        self.token = match[1] if match else ""

    def post(self, path, **body):
        return self.client.post(self.url + path, json=body, headers={"X-CSRFToken": self.token})

    def get_state(self, **body):
        return self.post("state", **body).json

    def submit_answer(self, answer="left", **overrides):
        pair = self.get_state()["pairs"][0]
        body = {"pair": pair["id"], "attempt": pair["attempt"], "answer": answer, "seconds": 2}
        return self.post("answer", **body | overrides)

    def submit_form(self, action, follow=False, **fields):
        """Post one of the researcher's forms."""
        study_url = self.url.partition("raters/")[0]
        return self.client.post(
            study_url + action, data=fields | {"csrf_token": self.token}, follow_redirects=follow
        )


def open_page(stored, secret=None):
    return FlaskClient(stored.db, f"/enter/{secret or stored.secret}")
