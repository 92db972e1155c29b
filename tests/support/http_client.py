"""A client for the rating page's API on a real server."""

import json
import re
import time
from collections.abc import Callable
from http.client import HTTPException
from typing import Any
from urllib import request
from urllib.error import HTTPError
from urllib.parse import urljoin

import numpy as np

from rlhf.core.transitions import Array
from rlhf.storage import schema
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, leases, raters


class HttpClient:
    """Follows an access link, and makes the requests that the rating page makes."""

    def __init__(self, link: str) -> None:
        self._opener = request.build_opener(request.ProxyHandler({}), request.HTTPCookieProcessor())
        page = self._opener.open(link)
        token = re.search(r'data-token="(.+?)"', page.read().decode())
        self._page, self._token = page.url, token[1] if token else ""

    def get(self, path: str) -> bytes:
        return bytes(self._opener.open(urljoin(self._page, path)).read())

    def post(self, path: str, **body: Any) -> Any:
        headers = {"Content-Type": "application/json", "X-CSRFToken": self._token}
        send = request.Request(urljoin(self._page, path), json.dumps(body).encode(), headers)
        return json.load(self._opener.open(send))

    def submit_answer(self, pair: dict[str, Any], answer: str, seconds: float) -> Any:
        body = {"pair": pair["id"], "attempt": pair["attempt"], "answer": answer}
        return self.post("answer", **body, seconds=seconds)

    def read_true_rewards(self, db: Database, pair: dict[str, Any]) -> Array:
        """Return (2, steps), left then right, from the database: the API never exposes them."""
        with db.read() as tx:
            query = raters.SELECT_RATERS.where(schema.raters.c.uid == self._page.split("/")[-2])
            rater = raters.Rater(*tx.execute(query).one())
            sides = (
                leases.find_shown_clip_id(tx, rater, pair["id"], side) for side in ("left", "right")
            )
            return np.stack([clips.load_clip(tx, clip).true_rewards for clip in sides])


def retry_request(send: Callable[[], Any], timeout: float = 180) -> Any:
    """Retry `send`, as the page does, until the server accepts or rejects the request."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return send()
        except (OSError, HTTPException) as error:
            rejected = isinstance(error, HTTPError) and error.code < 500 and error.code != 429
            if rejected or time.monotonic() > deadline:
                raise
            time.sleep(0.2)
