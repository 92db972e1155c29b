"""The rater's page and its JSON API. Each call commits, then returns the rater's new state."""

from flask import Blueprint, Response, abort, g, render_template, request, url_for
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field

from rlhf.core.answer import Answer, to_answer
from rlhf.labeling_ui.auth import Access, allow, get_database
from rlhf.labeling_ui.dashboard.artifact_requests import request_latest_episode
from rlhf.labeling_ui.views.parameters import ID_CONVERTER, UnsignedInt
from rlhf.labeling_ui.views.rater_state import State, refresh_state
from rlhf.labeling_ui.views.videos import send_video
from rlhf.storage.repositories import clips, gold_pairs, judgments, leases, raters, runs
from rlhf.storage.services import budget, studies

blueprint = Blueprint("rating", __name__, url_prefix="/runs/<run_uid>/raters/<rater_uid>")


class PollRequest(BaseModel):
    away: bool = False


class AnswerRequest(BaseModel):
    pair: UnsignedInt
    attempt: UnsignedInt
    answer: Answer
    seconds: float | None = Field(ge=0, allow_inf_nan=False)  # None if the clips never played
    report: str | None = Field(None, max_length=500)


class UndoRequest(BaseModel):
    judgment: UnsignedInt


class ConsentRequest(BaseModel):
    version: UnsignedInt


class DeclineRequest(BaseModel):
    declined: bool  # false shows the consent text again


class BudgetRequest(BaseModel):
    labels: UnsignedInt  # the new total, so that a retry is idempotent


@blueprint.get("/")
@allow(Access.RATER)
def show_page() -> str:
    with get_database().read() as tx:
        run = runs.get_run(tx, g.rater.run_id)
    return render_template("rating.html", run=run, is_guest=g.rater.is_guest)


@blueprint.get(f"/pairs/<{ID_CONVERTER}:pair_id>/<any(left, right):side>.mp4")
@allow(Access.RATER)
def send_pair_video(pair_id: int, side: str) -> Response:
    """Send a clip by its side, since its id would reveal the agent in a blind comparison."""
    with get_database().read() as tx:
        clip_id = leases.find_shown_clip_id(tx, g.rater, pair_id, side) or abort(404)
        return send_video(clips.find_video(tx, g.rater.run_id, clip_id))


@blueprint.post("/state")
@allow(Access.RATER)
def poll_state() -> State:
    body = PollRequest.model_validate_json(request.data)
    with get_database().write(g.rater.run_id) as tx:
        return refresh_state(tx, g.rater, body.away)


@blueprint.post("/answer")
@allow(Access.RATER)
def submit_answer() -> State:
    """Record a judgment; a report counts as "can't tell". Practice feedback is under `lesson`."""
    body = AnswerRequest.model_validate_json(request.data)
    answer = body.answer if body.report is None else Answer.CANT_TELL
    with get_database().write(g.rater.run_id) as tx:
        judgments.record_judgment(
            tx, g.rater, body.pair, body.attempt, answer, body.seconds, body.report
        )
        state = refresh_state(tx, g.rater)
        feedback = gold_pairs.find_practice_feedback(tx, g.rater, body.pair)
    if feedback and body.report is None:
        expected = to_answer(feedback.expected, feedback.swapped)
        state["lesson"] = {"right": answer == expected, "answer": expected, "note": feedback.note}
    return state


@blueprint.post("/undo")
@allow(Access.RATER)
def undo_answer() -> State:
    body = UndoRequest.model_validate_json(request.data)
    with get_database().write(g.rater.run_id) as tx:
        judgments.retract_judgment(tx, g.rater, body.judgment)
        return refresh_state(tx, g.rater)


@blueprint.post("/consent")
@allow(Access.RATER)
def record_consent() -> State:
    body = ConsentRequest.model_validate_json(request.data)
    with get_database().write(g.rater.run_id) as tx:
        studies.record_consent(tx, g.rater, body.version)
        return refresh_state(tx, g.rater)


@blueprint.post("/decline")
@allow(Access.RATER)
def decline_consent() -> State:
    body = DeclineRequest.model_validate_json(request.data)
    with get_database().write(g.rater.run_id) as tx:
        raters.update_rater(tx, g.rater, declined=body.declined)
        return refresh_state(tx, g.rater)


@blueprint.post("/begin")
@allow(Access.RATER)
def acknowledge_instructions() -> State:
    with get_database().write(g.rater.run_id) as tx:
        raters.update_rater(tx, g.rater, instructions_read=True)
        return refresh_state(tx, g.rater)


@blueprint.post("/finish")
@allow(Access.RESEARCHER_AS_RATER)
def stop_labeling() -> State:
    with get_database().write(g.rater.run_id) as tx:
        budget.finish_labeling(tx, g.rater.run_id)
        return refresh_state(tx, g.rater)


@blueprint.post("/unfinish")
@allow(Access.RESEARCHER_AS_RATER)
def resume_labeling() -> State:
    with get_database().write(g.rater.run_id) as tx:
        budget.resume_labeling(tx, g.rater.run_id)
        return refresh_state(tx, g.rater)


@blueprint.get("/latest")
@allow(Access.RESEARCHER_AS_RATER)
def get_latest_episode() -> ResponseReturnValue:
    """Return the latest rendered episode, or 204. Guests get none: it could bias their answers."""
    if not (episode := request_latest_episode(get_database(), g.run)):
        return "", 204
    url = url_for("dashboard.send_episode_video", checkpoint_id=episode.checkpoint_id)
    return {"url": url, "step": episode.step}


@blueprint.post("/more")
@allow(Access.RESEARCHER_AS_RATER)
def increase_budget() -> State:
    body = BudgetRequest.model_validate_json(request.data)
    with get_database().write(g.rater.run_id) as tx:
        budget.increase_budget(tx, g.rater.run_id, labels=body.labels)
        return refresh_state(tx, g.rater)


@blueprint.post("/dismiss")
@allow(Access.RESEARCHER_AS_RATER)
def dismiss_result() -> State:
    with get_database().write(g.rater.run_id) as tx:
        runs.update_run(tx, g.rater.run_id, dismissed=True)
        return refresh_state(tx, g.rater)
