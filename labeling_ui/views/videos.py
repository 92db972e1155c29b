"""Video responses."""

import io

from flask import Response, abort, send_file


def send_video(data: bytes | None) -> Response:
    """Return a cacheable MP4 response that supports ranges. Abort with 404 if `data` is empty."""
    response = send_file(io.BytesIO(data or abort(404)), "video/mp4")
    response.headers["Cache-Control"] = "private, max-age=3600, immutable"
    return response
