"""The dashboard's charts, as JSON or CSV, and the library that draws them."""

import io
from importlib.metadata import distribution
from typing import Any

from flask import Blueprint, Response, abort, g, request, send_file
from flask.typing import ResponseReturnValue

from rlhf.labeling_ui.auth import Access, allow, get_database
from rlhf.labeling_ui.dashboard import answer_charts, charts, overlay
from rlhf.storage.repositories import metrics, predictions, runs
from rlhf.storage.transfer.spreadsheet import encode_csv

blueprint = Blueprint("chart_data", __name__, url_prefix="/runs")

_INTERVAL_COUNT = 10  # of a run's steps; answers are aggregated per interval
_PLOTLY = distribution("plotly")


@blueprint.get(f"/plotly-{_PLOTLY.version}.js")
@allow(Access.RESEARCHER)
def send_chart_library() -> Response:
    """Send plotly.js from its Python package. Its URL has the version, so it is cached for good."""
    response = send_file(str(_PLOTLY.locate_file("plotly/package_data/plotly.min.js")))
    response.headers["Cache-Control"] = "private, max-age=31536000, immutable"
    return response


@blueprint.get("/charts")
@allow(Access.RESEARCHER)
def get_overlay_charts() -> ResponseReturnValue:
    uids, axis = request.args.getlist("run"), request.args.get("axis", "step")
    names = [*dict.fromkeys(request.args.getlist("metric"))] or overlay.DEFAULT_METRICS
    if len(uids) > overlay.MAX_RUNS or len(names) > overlay.MAX_METRICS:
        abort(400, f"Choose up to {overlay.MAX_RUNS} runs and {overlay.MAX_METRICS} metrics.")
    if axis not in overlay.AXIS_TITLES:
        abort(400, f"axis must be one of: {', '.join(overlay.AXIS_TITLES)}.")
    with get_database().read() as tx:
        series = overlay.group_runs(runs.list_runs(tx), uids, request.args.get("seeds") != "apart")
        histories = {r.id: metrics.list_metrics(tx, r.id) for each in series for r in each.runs}
    return _send_sections(overlay=overlay.build_charts(series, histories, axis, names))


@blueprint.get("/<run_uid>/charts")
@allow(Access.RESEARCHER)
def get_run_charts() -> ResponseReturnValue:
    history, groups = _load_chart_data()
    true_return = charts.TRUE_RETURN.build_chart(history)
    if not true_return.lines:
        true_return = charts.TRUE_REWARD.build_chart(history)
    returns = [charts.PREDICTED_RETURN.build_chart(history)]
    training = [spec.build_chart(history) for spec in (charts.SPEED, charts.TIME, *charts.AGENT)]
    if g.run.follows_true_reward:
        returns.insert(0, true_return)
    else:
        training.append(charts.BUILT_IN_RETURN.build_chart(history))
    reward_model = [spec.build_chart(history) for spec in charts.REWARD_MODEL]
    reward_model.insert(1, answer_charts.build_answer_chart(groups))
    if g.run.settings.prior_reward != "none":
        reward_model += [spec.build_chart(history) for spec in charts.PRIOR]
    is_learned = g.run.settings.reward == "learned"
    return _send_sections(
        returns=returns, reward_model=reward_model * is_learned, training=training
    )


@blueprint.get("/<run_uid>/reward/charts")
@allow(Access.RESEARCHER)
def get_reward_charts() -> ResponseReturnValue:
    history, groups = _load_chart_data()
    drift = charts.DRIFT.build_chart(history)
    if drift.lines:
        drift.lines.append(charts.Line("limit", [0, g.run.steps], [1, 1], is_reference=True))
    with get_database().read() as tx:
        residuals = predictions.sum_residuals(tx, g.run)
    accuracy = answer_charts.build_accuracy_chart(groups)
    reliability = answer_charts.build_reliability_chart(groups, residuals)
    return _send_sections(diagnostics=[accuracy, reliability, drift])


def _load_chart_data() -> tuple[charts.History, list[predictions.AnswerGroup]]:
    with get_database().read() as tx:
        history = metrics.list_metrics(tx, g.run.id)
        return history, predictions.aggregate_answers(tx, g.run, _INTERVAL_COUNT)


def _send_sections(**sections: list[charts.Chart]) -> Response | dict[str, Any]:
    """Return the charts that have data, by their container's id. `?csv=ID` returns one as CSV."""
    if chart_id := request.args.get("csv"):
        matches = (each for section in sections.values() for each in section if each.id == chart_id)
        data = encode_csv((next(matches, None) or abort(404)).list_rows())
        return send_file(io.BytesIO(data), "text/csv", True, f"{chart_id}.csv")
    return {
        name: [
            vars(chart) | {"id": chart.id, "lines": [*map(vars, chart.lines)]}
            for chart in section
            if any(line.x for line in chart.lines)
        ]
        for name, section in sections.items()
    }
