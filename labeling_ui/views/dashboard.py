"""The dashboard's pages and actions."""

from datetime import UTC, datetime
from typing import Any, Literal

from flask import Blueprint, Response, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from pydantic import BaseModel

from rlhf.core.answer import Answer, to_answer
from rlhf.core.errors import UserError
from rlhf.labeling_ui.auth import Access, allow, get_database
from rlhf.labeling_ui.dashboard import overlay, review, run_table
from rlhf.labeling_ui.dashboard.artifact_requests import request_due_artifacts
from rlhf.labeling_ui.dashboard.status import format_resume_command, get_status
from rlhf.labeling_ui.views.parameters import ID_CONVERTER, UnsignedInt
from rlhf.labeling_ui.views.videos import send_video
from rlhf.storage.repositories import artifacts, judgments, log_entries, runs
from rlhf.storage.services import budget

blueprint = Blueprint("dashboard", __name__, url_prefix="/runs")
blueprint.add_app_template_filter(review.to_svg_points)
blueprint.add_app_template_filter(to_answer)
blueprint.add_app_template_filter(lambda time: f"{datetime.fromtimestamp(time, UTC):%F %T}", "utc")

_LOG_ENTRY_COUNT = 200


class DisputeQuery(BaseModel):
    answers: Literal["disputed", "corrected"] = "disputed"
    page: int = 1


class ControlForm(BaseModel):
    wish: Literal["pause", "stop", ""]


class BudgetForm(BaseModel):
    labels: int  # the new total, so that a second click is idempotent


class CorrectionForm(BaseModel):
    judgment: UnsignedInt
    answer: Answer


@blueprint.get("/")
@allow(Access.RESEARCHER)
def show_runs() -> str:
    query = run_table.TableQuery.model_validate(request.args.to_dict())
    with get_database().read() as tx:
        table = run_table.build_table(tx, all_runs := runs.list_runs(tx), query)
    uids, groups_seeds = request.args.getlist("run"), request.args.get("seeds") != "apart"
    series = overlay.group_runs(all_runs, uids, groups_seeds)
    return render_template(
        "runs.html",
        all_runs=all_runs,
        table=table,
        query=query,
        fixed_columns=run_table.FIXED_COLUMNS,
        colors={run.uid: each.color for each in series for run in each.runs},
        metrics=request.args.getlist("metric") or overlay.DEFAULT_METRICS,
        axis_titles=overlay.AXIS_TITLES,
    )


@blueprint.get("/<run_uid>/")
@allow(Access.RESEARCHER)
def show_run() -> str:
    """Show the run with the episode of the checkpoint `?episode=`, by default the latest."""
    episodes = _request_artifacts("episode")
    ready = [episode for episode in episodes if episode.state == "ready"]
    requested = [e for e in ready if e.checkpoint_id == request.args.get("episode", type=int)]
    selected = next(reversed(requested or ready), None)
    with get_database().read() as tx:
        commands = log_entries.list_entries(tx, g.run.id, "command")
        log = log_entries.list_entries(tx, g.run.id, limit=_LOG_ENTRY_COUNT)
    context = {"episodes": episodes, "selected": selected, "commands": commands, "log": log}
    return _render_with_status("run.html", **context)


@blueprint.get("/<run_uid>/reward")
@allow(Access.RESEARCHER)
def show_reward() -> str:
    query = DisputeQuery.model_validate(request.args.to_dict())
    reviews = _request_artifacts("review") if g.run.settings.reward == "learned" else []
    latest = next((artifact for artifact in reversed(reviews) if artifact.state == "ready"), None)
    results = latest.results if latest else {}
    with get_database().read() as tx:
        page = review.get_dispute_page(tx, g.run.id, results, query.answers, query.page)
    review.request_videos(get_database(), g.run.id, page, results)
    context = {"reviews": reviews, "review": latest, "results": results, "page": page}
    return _render_with_status("reward.html", list_name=query.answers, **context)


@blueprint.get(f"/<run_uid>/episodes/<{ID_CONVERTER}:checkpoint_id>.mp4")
@allow(Access.RESEARCHER)
def send_episode_video(checkpoint_id: int) -> Response:
    with get_database().read() as tx:
        return send_video(artifacts.find_episode_video(tx, g.run.id, checkpoint_id))


@blueprint.post("/<run_uid>/wish")
@allow(Access.RESEARCHER)
def set_control_request() -> ResponseReturnValue:
    """Ask the trainer to pause or stop. The empty string continues a paused run."""
    form = ControlForm.model_validate(request.form.to_dict())
    with get_database().write(g.run.id) as tx:
        if runs.get_run(tx, g.run.id).status != "running":
            raise UserError(f"This run is not training. Continue: {format_resume_command(g.run)}")
        runs.update_run(tx, g.run.id, control_request=form.wish)
    return redirect(url_for(".show_run"), 303)


@blueprint.post("/<run_uid>/more")
@allow(Access.RESEARCHER)
def increase_budget() -> ResponseReturnValue:
    form = BudgetForm.model_validate(request.form.to_dict())
    with get_database().write(g.run.id) as tx:
        budget.increase_budget(tx, g.run.id, labels=form.labels)
    return redirect(url_for(".show_run"), 303)


@blueprint.post("/<run_uid>/correct")
@allow(Access.RESEARCHER)
def correct_judgment() -> ResponseReturnValue:
    form = CorrectionForm.model_validate(request.form.to_dict())
    with get_database().write(g.run.id) as tx:
        judgments.correct_judgment(tx, g.run.id, form.judgment, form.answer)
    return redirect(url_for(".show_reward"), 303)


def _request_artifacts(kind: artifacts.ArtifactKind) -> list[artifacts.Artifact]:
    is_page_load = "X-Live" not in request.headers  # `static/live_updates.js` polls with it
    return request_due_artifacts(get_database(), g.run, kind, is_page_load)


def _render_with_status(template: str, **context: Any) -> str:
    with get_database().read() as tx:
        status = get_status(tx, g.run)
    return render_template(template, status=status, **context)
