"""Sign-in by link. The secret moves from the address bar, which others may see, to a cookie."""

from flask import Blueprint, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from rlhf.core.errors import UserError
from rlhf.labeling_ui import auth
from rlhf.labeling_ui.auth import Access, allow, get_address, get_database
from rlhf.labeling_ui.views.idempotency import Submission
from rlhf.storage.errors import DatabaseUnavailableError
from rlhf.storage.repositories import judgments, links, raters, runs
from rlhf.storage.services import participation, studies

blueprint = Blueprint("entry", __name__)


@blueprint.get("/")
@allow(Access.PUBLIC)
def redirect_to_runs() -> Response:
    return redirect(url_for("dashboard.show_runs"))


@blueprint.get("/health")
@allow(Access.PUBLIC)
def check_health() -> Response:
    """Return 204 if this server can query the database. For load balancers."""
    with get_database().read() as tx:
        runs.find_run_by_uid(tx, "")
    return Response(status=204)


@blueprint.get("/enter/<secret>")
@allow(Access.ENTRY_LINK)
def sign_in(secret: str) -> Response:
    """Redirect a rater to their page, and the holder of a master secret to the dashboard."""
    if g.rater:
        return _sign_in_rater(g.rater, secret)
    endpoint = "dashboard.show_run" if g.master_scope else "dashboard.show_runs"
    url = url_for(endpoint, run_uid=g.master_scope or None)
    with get_database().write(links.NO_RUN_ID) as tx:
        session_secret = links.create_session(tx)
    return _redirect_with_cookie(url, auth.get_researcher_cookie_name("master"), session_secret)


@blueprint.route("/join/<secret>", methods=["GET", "POST"])
@allow(Access.STUDY_LINK)
def join_study(secret: str) -> ResponseReturnValue:
    """Enroll and sign in the participant that the request names, or show the form for an id."""
    prolific_id = _get_parameter("PROLIFIC_PID")
    if not (participant_id := prolific_id or _get_parameter("participant")):
        return _render_join_page()
    if request.method == "HEAD":
        abort(405)
    submission = Submission()
    rater_secret = submission.derive_secret()
    try:
        with get_database().write(g.run_id) as tx:
            run = runs.get_run(tx, g.run_id)
            # A double-click discards the first response, and with it the cookie.
            if request.method == "GET" or submission.record(tx):
                participant = studies.join_study(
                    tx,
                    run,
                    participant_id,
                    judgments.count_labels(tx, run.id).labels,
                    from_prolific=bool(prolific_id),
                    session_id=_get_parameter("SESSION_ID"),
                )
                links.create_link(tx, participant, rater_secret)
            rater = links.find_rater_by_secret(tx, rater_secret) or auth.deny_access()
    except studies.ParticipantExistsError as error:
        return redirect(url_for(".rejoin_study", run_uid=run.uid, rater_uid=error.rater.uid))
    except studies.StudyFullError:
        return _render_join_page(is_refused=True, from_prolific=bool(prolific_id)), 409
    except DatabaseUnavailableError:
        raise
    except UserError as error:
        return _render_join_page(error_message=str(error)), 409
    return _sign_in_rater(rater, rater_secret)


@blueprint.get("/runs/<run_uid>/raters/<rater_uid>/rejoin")
@allow(Access.PUBLIC)
def rejoin_study() -> Response:
    """Sign a participant in by their cookie, which a browser sends only under the rater's path."""
    secret = request.cookies.get(auth.RATER_COOKIE, "")
    with get_database().read() as tx:
        rater = links.find_rater_by_secret(tx, secret)
    if not (rater and rater.uid == g.rater_uid):
        raise UserError(studies.ParticipantExistsError.MESSAGE)
    return _sign_in_rater(rater, secret)


def _render_join_page(
    error_message: str = "", is_refused: bool = False, from_prolific: bool = False
) -> str:
    with get_database().read() as tx:
        run = runs.get_run(tx, g.run_id)
        is_open = studies.can_enroll(tx, run, judgments.count_labels(tx, run.id).labels)
    refusal = participation.get_refusal(run.study, from_prolific) if is_refused else None
    context = {"is_open": is_open and not is_refused, "refusal": refusal}
    return render_template("join.html", error_message=error_message, **context)


def _get_parameter(name: str) -> str:
    """Read a query or form parameter, ignoring case. An unfilled placeholder counts as absent."""
    values = (value.strip() for key, value in request.values.items() if key.lower() == name.lower())
    return next((value for value in values if not value.startswith("{{")), "")


def _sign_in_rater(rater: raters.Rater, secret: str) -> Response:
    with get_database().read() as tx:
        run_uid = runs.get_run(tx, rater.run_id).uid
    url = url_for("rating.show_page", run_uid=run_uid, rater_uid=rater.uid)
    if rater.is_guest:  # cookies ignore ports, so the path separates raters that share a browser
        return _redirect_with_cookie(url, auth.RATER_COOKIE, secret, cookie_path=url)
    return _redirect_with_cookie(url, auth.get_researcher_cookie_name("own"), secret)


def _redirect_with_cookie(url: str, name: str, secret: str, cookie_path: str = "") -> Response:
    response = redirect(url)
    response.set_cookie(
        name,
        secret,
        auth.COOKIE_MAX_AGE_SECONDS,
        path=cookie_path or url_for("dashboard.show_runs"),
        httponly=True,
        samesite="Lax",
        secure=get_address().is_https,
    )
    return response
