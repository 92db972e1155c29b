"""Idempotent form submission, whichever web server receives the repeated request.

A form that is not idempotent by itself carries a random nonce. The links that it creates are
derived from that, so a repeat can show them again although the database holds only their hashes.
"""

import base64
import hashlib
import hmac
import json
import secrets

import sqlalchemy as sa
from flask import request

from rlhf.storage.repositories import links, submissions


def generate_nonce() -> str:
    return secrets.token_urlsafe(32)


class Submission:
    """The current request's form. With another action or other values, it is a new submission."""

    def __init__(self) -> None:
        fields = request.form.to_dict()
        nonce = fields.pop("nonce", "") or generate_nonce()
        fields.pop("csrf_token", None)
        content = json.dumps([request.path, fields], sort_keys=True)
        self._key = hmac.digest(nonce.encode(), content.encode(), hashlib.sha256)

    def record(self, tx: sa.Connection) -> bool:
        """Return True if the action is to be performed in `tx`, and False for a repeat."""
        return submissions.record_submission(tx, self._key)

    def derive_secret(self, index: int = 0) -> str:
        """Return the secret of this submission's link number `index`, the same on a repeat."""
        digest = hmac.digest(self._key, str(index).encode(), hashlib.sha256)
        return base64.urlsafe_b64encode(digest[: links.SECRET_BYTES]).decode()
