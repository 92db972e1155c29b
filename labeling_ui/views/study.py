"""The study pages: plain HTML forms, each equivalent to one CLI command."""

from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa
from flask import Blueprint, Response, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field

from rlhf.core.errors import UserError
from rlhf.core.study import Study
from rlhf.labeling_ui.auth import Access, allow, get_address, get_database
from rlhf.labeling_ui.views.idempotency import Submission
from rlhf.labeling_ui.views.parameters import ID_CONVERTER, MAX_ID, UnsignedInt
from rlhf.labeling_ui.views.videos import send_video
from rlhf.storage.repositories import clips, comparisons, gold_pairs, judgments, links, raters, runs
from rlhf.storage.services import erasure, exclusion, quality, studies

blueprint = Blueprint("study", __name__, url_prefix="/runs/<run_uid>")

_PAGE_SIZE = 8
_CONFIRMATIONS = {
    "revoke": "Their links are revoked. Their answers still count.",
    "exclude": "Their answers are excluded.",
    "include": "Their answers count again.",
}


class InvitationForm(BaseModel):
    count: int | None = Field(
        None, ge=0
    )  # of unnamed raters; by default one, if there are no names
    names: str = ""


class GoldPairForm(BaseModel):
    pair: UnsignedInt
    purpose: gold_pairs.GoldPurpose
    better: Literal["first", "neither", "second"]
    note: str = Field("", max_length=1000)


@blueprint.get("/study")
@allow(Access.RESEARCHER)
def show_study(error_message: str = "") -> str:
    with get_database().read() as tx:
        results = comparisons.list_results(tx, g.run.id)
        consent_version = studies.get_consent_version(tx, g.run.id)
        label_count = judgments.count_labels(tx, g.run.id).labels
        exhausted = label_count < g.run.schedule.labels and studies.are_raters_exhausted(tx, g.run)
    return render_template(
        "study.html",
        label_count=label_count,
        warning=studies.RATERS_EXHAUSTED_MESSAGE * exhausted,
        quality=quality.assess_quality(get_database(), g.run.id),
        comparison_results=results,
        outcome_names=comparisons.OUTCOME_NAMES,
        terms=Study.model_fields,
        prolific_warnings=studies.list_prolific_warnings(g.run.study),
        error_message=error_message,
        consent_version=consent_version,
    )


@blueprint.get("/rate")
@allow(Access.RESEARCHER)
def redirect_to_rating() -> ResponseReturnValue:
    with get_database().write(g.run.id) as tx:
        researcher = raters.get_or_create_researcher(tx, g.run.id)
    return redirect(url_for("rating.show_page", rater_uid=researcher.uid))


@blueprint.get(f"/clips/<{ID_CONVERTER}:clip_id>.mp4")
@allow(Access.RESEARCHER)
def send_clip_video(clip_id: int) -> Response:
    with get_database().read() as tx:
        return send_video(clips.find_video(tx, g.run.id, clip_id))


@blueprint.post("/invite")
@allow(Access.RESEARCHER)
def invite_raters() -> str:
    form = InvitationForm.model_validate({k: v for k, v in request.form.items() if v})
    names = [name for name in form.names.splitlines() if name.strip()]
    submission, count = Submission(), int(not names) if form.count is None else form.count
    with get_database().write(g.run.id) as tx:
        if submission.record(tx):
            for index, rater in enumerate(raters.invite_raters(tx, g.run.id, names, count)):
                links.create_link(tx, rater, submission.derive_secret(index))
        return _show_personal_links(tx, submission, len(names) + count)


@blueprint.post("/<any(revoke, relink, exclude, include):action>")
@allow(Access.RESEARCHER)
def manage_rater(action: str) -> ResponseReturnValue:
    with get_database().write(g.run.id) as tx:
        if action == "relink":
            return _relink_rater(tx, request.form["name"])
        rater = raters.get_rater_by_name(tx, g.run.id, request.form["name"])
        if action == "revoke":
            links.revoke_links(tx, rater)
        else:
            exclusion.set_excluded(tx, rater, action == "exclude")
    return _redirect_to(".show_study", _CONFIRMATIONS[action])


@blueprint.post("/forget")
@allow(Access.RESEARCHER)
def erase_rater() -> str:
    """Show the erasure plan. With `sure`, execute it, unless it has a person who was not listed."""
    name, confirmed = request.form["name"], "sure" in request.form
    listed_person_ids = request.form.getlist("person")
    with get_database().read() as tx:
        rater = raters.find_rater(tx, g.run.id, name)
    if listed_person_ids and not (rater and rater.person_id in listed_person_ids):
        # A repeated submission. Another rater may have been given the name since.
        return render_template("erasure_complete.html", name=name, notice=erasure.RETENTION_NOTICE)
    shared_id = confirmed and "shared_id" in request.form
    plan = erasure.plan_erasure(get_database(), g.run.name, name, shared_id)
    person_ids = {entry.person_id for entry in plan.entries}
    if not confirmed:
        return render_template("erasure_plan.html", plan=plan)
    if listed_person_ids and not person_ids.issubset(listed_person_ids):
        raise UserError(
            f"Another rater named {name!r} has appeared since that list was made. Nothing was "
            "erased. Choose Forget again to see the current list."
        )
    erasure.execute_erasure(get_database(), plan)
    return render_template("erasure_complete.html", name=plan.name, notice=erasure.RETENTION_NOTICE)


@blueprint.post("/open")
@allow(Access.RESEARCHER)
def open_enrollment() -> str:
    submission = Submission()
    secret = submission.derive_secret()
    with get_database().write(g.run.id) as tx:
        if submission.record(tx):
            links.open_enrollment(tx, g.run.id, secret)
        elif not (
            links.find_run_id_by_study_secret(tx, secret)
            and runs.get_run(tx, g.run.id).enrollment_open
        ):
            raise UserError("The study link that this form opened has since been closed.")
    warnings = studies.list_prolific_warnings(g.run.study)
    return _show_links({"Everyone": get_address().make_study_url(secret)}, warnings=warnings)


@blueprint.post("/close")
@allow(Access.RESEARCHER)
def close_enrollment() -> ResponseReturnValue:
    with get_database().write(g.run.id) as tx:
        links.close_enrollment(tx, g.run.id)
    return _redirect_to(".show_study", "The study link is closed to new participants.")


@blueprint.post("/terms")
@allow(Access.RESEARCHER)
def update_terms() -> ResponseReturnValue:
    """Update only the edited fields, since the others may have been changed concurrently."""
    form = request.form
    names = [name for name in Study.model_fields if name in form]
    changes = {name: form[name] for name in names if form[name] != form.get(f"was_{name}")}
    with get_database().write(g.run.id) as tx:
        studies.update_study(tx, g.run.id, changes)
    return _redirect_to(".show_study", "The terms are saved.")


@blueprint.get("/marks")
@allow(Access.RESEARCHER)
def show_gold_pairs(error_message: str = "") -> str:
    before = min(max(0, request.args.get("before", MAX_ID, type=int)), MAX_ID)
    with get_database().read() as tx:
        pairs = gold_pairs.list_gold_pairs(tx, g.run.id)
        candidates = gold_pairs.list_candidates(tx, g.run.id, before, _PAGE_SIZE)
    has_more = len(candidates) == _PAGE_SIZE
    context = {"pairs": pairs, "candidates": candidates, "has_more": has_more}
    return render_template("gold_pairs.html", error_message=error_message, **context)


@blueprint.post("/mark")
@allow(Access.RESEARCHER)
def add_gold_pair() -> ResponseReturnValue:
    form = GoldPairForm.model_validate(request.form.to_dict())
    preference = {"first": 1, "neither": 0.5, "second": 0}[form.better]
    with get_database().write(g.run.id) as tx:
        if Submission().record(tx):
            gold_pairs.add_gold_pair(tx, g.run.id, form.pair, form.purpose, preference, form.note)
    return _redirect_to(".show_gold_pairs", f"It is now a {form.purpose} pair.")


@blueprint.post(f"/unmark/<{ID_CONVERTER}:pair_id>")
@allow(Access.RESEARCHER)
def remove_gold_pair(pair_id: int) -> ResponseReturnValue:
    with get_database().write(g.run.id) as tx:
        gold_pairs.remove_gold_pair(tx, g.run.id, pair_id)
    return _redirect_to(".show_gold_pairs", "The pair is removed.")


def render_form_error(message: str) -> str:
    """Return the page of the form that was refused, with `message` and the submitted values."""
    is_gold_form = request.endpoint in ("study.add_gold_pair", "study.remove_gold_pair")
    return show_gold_pairs(message) if is_gold_form else show_study(message)


def _relink_rater(tx: sa.Connection, name: str) -> str:
    submission = Submission()
    if submission.record(tx):
        rater = raters.get_rater_by_name(tx, g.run.id, name)
        links.replace_links(tx, rater, submission.derive_secret())
    return _show_personal_links(tx, submission, 1)


def _show_personal_links(tx: sa.Connection, submission: Submission, link_count: int) -> str:
    """Show those of the submission's links that are still valid."""
    urls = {
        rater.name: get_address().make_entry_url(secret)
        for secret in map(submission.derive_secret, range(link_count))
        if (rater := links.find_rater_by_secret(tx, secret))
    }
    if not urls:
        raise UserError("The links that this form made have since been revoked or replaced.")
    return _show_links(urls, link_count - len(urls))


def _show_links(urls: dict[str, str], revoked_count: int = 0, warnings: Sequence[str] = ()) -> str:
    context = {"revoked_count": revoked_count, "is_loopback": get_address().is_loopback}
    return render_template("links.html", links=urls, warnings=warnings, **context)


def _redirect_to(endpoint: str, confirmation: str) -> ResponseReturnValue:
    flash(confirmation)
    return redirect(url_for(endpoint, before=request.args.get("before")), 303)
