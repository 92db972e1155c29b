"""A mock of Prolific on loopback, after the study object and submission flow in its API docs."""

import secrets
from contextlib import contextmanager
from threading import Thread

from flask import Flask, redirect, request
from werkzeug.serving import make_server


class ProlificMock:
    """`code_types` has the study's completion codes, and `submissions` each code's outcome."""

    def __init__(self, external_study_url):
        self.code_types, self.submissions, self.app = {}, [], Flask(__name__)
        ids = {name: secrets.token_hex(12) for name in ("PROLIFIC_PID", "STUDY_ID", "SESSION_ID")}
        self.participant_id = ids["PROLIFIC_PID"]

        @self.app.get("/start")
        def start_submission():
            url = external_study_url
            for name, value in ids.items():
                url = url.replace(f"{{{{%{name}%}}}}", value)
            return redirect(url)

        @self.app.get("/submissions/complete")
        def complete_submission():
            self.submissions.append(self.code_types.get(request.args.get("cc"), "UNKNOWN_CODE"))
            return f"<h1 id=outcome>{self.submissions[-1]}</h1>"


@contextmanager
def serve_prolific_mock(external_study_url):
    mock = ProlificMock(external_study_url)
    server = make_server("127.0.0.1", 0, mock.app, threaded=True)
    mock.start_url = f"http://localhost:{server.port}/start"  # another site than the study's
    mock.completion_url = f"http://localhost:{server.port}/submissions/complete?cc={{code}}"
    Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield mock
    finally:
        server.shutdown()
