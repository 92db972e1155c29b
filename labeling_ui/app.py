"""The app factory: request hooks, limits, security headers and error handlers."""

import hashlib
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, g, render_template, request, session
from flask.typing import ResponseReturnValue
from flask_limiter import Limiter
from flask_wtf.csrf import CSRFError, CSRFProtect
from pydantic import ValidationError
from werkzeug.exceptions import BadRequest, Conflict, HTTPException, ServiceUnavailable
from werkzeug.routing import RequestRedirect
from werkzeug.wsgi import get_host

from rlhf.core.address import Address
from rlhf.core.errors import UserError
from rlhf.labeling_ui import auth
from rlhf.labeling_ui.dashboard.status import format_resume_command
from rlhf.labeling_ui.views import chart_data, dashboard, entry, idempotency, rating, study
from rlhf.storage.database import Database
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.repositories import links

MAX_REQUEST_BYTES = 4096
MAX_FORM_BYTES = 2**20  # the terms form has two long texts, each with its previous value
RATE_LIMIT = "1200/minute"  # per identity, including video requests

_URL_UIDS = "run_uid", "rater_uid"
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# Plotly sets inline styles, and exports an image through a blob. Scripts stay restricted.
_CHART_POLICY = "; style-src 'self' 'unsafe-inline'; img-src 'self' blob: data:"


def create_app(db: Database, address: Address) -> Flask:
    """Return the app for `db`. `address` determines its links, trusted hosts and cookie flags."""
    app = Flask(__name__)
    with db.write() as tx:
        signing_key = links.get_or_create_signing_key(tx)
    app.config.update(
        DATABASE=db,
        ADDRESS=address,
        MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES,
        MAX_FORM_MEMORY_SIZE=MAX_FORM_BYTES,
        SECRET_KEY=signing_key,
        # The session holds only the CSRF token. Its name is unique to the database.
        SESSION_COOKIE_NAME=f"rlhf_{hashlib.sha256(signing_key.encode()).hexdigest()[:8]}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=address.is_https,
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=auth.COOKIE_MAX_AGE_SECONDS,
        WTF_CSRF_TIME_LIMIT=None,  # a pending answer may be sent the next day
        WTF_CSRF_SSL_STRICT=False,  # it needs the Referer header, which pages do not send
    )
    for module in entry, rating, study, dashboard, chart_data:
        app.register_blueprint(module.blueprint)
    auth.allow(auth.Access.PUBLIC)(app.view_functions["static"])
    app.add_template_global(idempotency.generate_nonce)
    app.add_template_global(format_resume_command)
    _register_url_processors(app)
    _register_origin_hooks(app, address)
    _register_security_hooks(app)
    _register_error_handlers(app)
    return app


def _register_url_processors(app: Flask) -> None:
    """Move the URL's uids to `g` and back into `url_for`, so that views need not pass them."""

    @app.url_value_preprocessor
    def pop_uids(_: str | None, values: dict[str, Any] | None) -> None:
        for name in _URL_UIDS:
            setattr(g, name, (values or {}).pop(name, None))

    @app.url_defaults
    def add_uids(endpoint: str, values: dict[str, Any]) -> None:
        for name in _URL_UIDS:
            if name not in values and app.url_map.is_endpoint_expecting(endpoint, name):
                values[name] = g.get(name)


def _register_origin_hooks(app: Flask, address: Address) -> None:
    trusted_hosts, public_url = address.host_names, urlsplit(address.public_url)

    @app.before_request
    def check_host() -> None:
        """Flask's TRUSTED_HOSTS cannot exempt /health, which a load balancer calls by any name."""
        if request.endpoint != "entry.check_health":
            get_host(request.environ, trusted_hosts)

    @app.before_request
    def redirect_to_public_origin() -> None:
        """Only the router's redirects are absolute, and it sees the proxy's scheme and host."""
        if address.public_url and isinstance(error := request.routing_exception, RequestRedirect):
            url = urlsplit(error.new_url)
            error.new_url = url._replace(
                scheme=public_url.scheme, netloc=public_url.netloc
            ).geturl()


def _register_security_hooks(app: Flask) -> None:
    """Authorize first, so that a forbidden request is not read and counts toward no rate limit."""
    app.before_request(auth.authorize_request)
    app.config["LIMITER"] = Limiter(
        lambda: g.identity, app=app, application_limits=[RATE_LIMIT], storage_uri="memory://"
    )

    @app.before_request
    def configure_request() -> None:
        if request.blueprint == study.blueprint.name:
            request.max_content_length = MAX_FORM_BYTES
        if request.endpoint != "static" and not session.permanent:
            session.permanent = True

    CSRFProtect(app)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        if request.blueprint == dashboard.blueprint.name:
            response.headers["Content-Security-Policy"] += _CHART_POLICY
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _register_error_handlers(app: Flask) -> None:
    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> ResponseReturnValue:
        if error.code == 429:
            error.description = "Too many requests. Wait a minute, and try again."
        if request.is_json:
            body = {"error": error.description, "reload": isinstance(error, CSRFError)}
            return body, error.code or 500
        is_study_form = request.method == "POST" and request.blueprint == study.blueprint.name
        if is_study_form and error.code in (400, 409) and g.get("run"):
            return study.render_form_error(str(error.description)), error.code
        return render_template("error.html", error=error), error.code or 500

    @app.errorhandler(UserError)
    def handle_user_error(error: UserError) -> ResponseReturnValue:
        return handle_http_error(Conflict(str(error)))

    @app.errorhandler(DatabaseUnavailableError)
    def handle_database_unavailable(error: DatabaseUnavailableError) -> ResponseReturnValue:
        """Return 503, on which the page retries. The database's location is only logged."""
        app.logger.warning(error)
        message = "The database cannot be used just now. Try again soon."
        return handle_http_error(ServiceUnavailable(message))

    @app.errorhandler(ValidationError)
    def handle_validation_error(error: ValidationError) -> ResponseReturnValue:
        details = error.errors()[0]
        message = " ".join([*map(str, details["loc"]), details["msg"].lower()])
        return handle_http_error(BadRequest(message))
