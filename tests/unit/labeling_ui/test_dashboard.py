"""The dashboard's charts and actions, against hand-computed values."""

import re

import pytest

from rlhf.core.answer import Answer
from rlhf.evaluation.summaries import list_summaries
from rlhf.storage import schema
from rlhf.storage.repositories import judgments, metrics, runs
from rlhf.storage.services.run_lock import RunLock
from tests.support.flask_client import open_page
from tests.support.stored_run import StoredRun


def get_charts(stored, path):
    sections = open_page(stored).client.get(f"/runs/{path}").json
    return {chart["title"]: chart for section in sections.values() for chart in section}


def get_lines(chart):
    return {line["name"]: (line["x"], line["y"]) for line in chart["lines"]}


def add_answers(stored, selection, *cases):
    """Each case is (predicted probability of the first clip, answer). Sides are swapped."""
    for predicted, answer in cases:
        stored.add_pairs(1, selection=selection, predicted=predicted)
        stored.record_answer(*stored.lease_pairs(swapped=True), answer)


@pytest.fixture
def answered(stored):
    first, second = Answer.RIGHT, Answer.LEFT
    add_answers(stored, "random", (None, first), (0.85, first), (0.85, second), (0.25, second))
    add_answers(stored, "random", (0.25, Answer.TIE), (0.85, Answer.CANT_TELL))
    add_answers(stored, "variance", (0.55, second))
    return stored


def test_accuracy_is_split_by_selection(answered):
    charts = get_charts(answered, f"{answered.run.uid}/reward/charts")
    assert get_lines(charts["Accuracy before training"]) == {
        "random pairs": ([0], [pytest.approx(2 / 3)]),
        "selected pairs": ([0], [0]),
    }


def test_reliability_is_split_by_selection(answered):
    charts = get_charts(answered, f"{answered.run.uid}/reward/charts")
    assert get_lines(charts["Reliability"])["random pairs"] == ([0.25, 0.85], [0.25, 0.5])
    assert "on 4 random pairs" in charts["Reliability"]["hint"]
    assert "too few selected pairs" in charts["Reliability"]["hint"]


def test_answer_chart_shows_the_fraction_of_each_answer(answered):
    fractions = get_lines(get_charts(answered, f"{answered.run.uid}/charts")["Answers"])
    assert {name: round(7 * y[0]) for name, (_, y) in fractions.items()} == {
        "left": 3,
        "right": 2,
        "tie": 1,
        "can't tell": 1,
    }


def test_calibrated_predictor_shows_no_calibration_error_at_24_pairs(stored):
    win_counts = {0.15: 0, 0.25: 2, 0.35: 0, 0.45: 2, 0.55: 1, 0.65: 3, 0.75: 1, 0.85: 3}
    for predicted, win_count in win_counts.items():
        answers = [Answer.RIGHT] * win_count + [Answer.LEFT] * (3 - win_count)
        add_answers(stored, "random", *((predicted, answer) for answer in answers))
    hint = get_charts(stored, f"{stored.run.uid}/reward/charts")["Reliability"]["hint"]
    assert "none detected on 24 random pairs (95% interval 0% to " in hint


def test_pair_with_several_answers_counts_once_in_calibration_error(stored):
    guests = [rater for rater, _ in stored.invite_raters(count=2)]
    stored.add_pairs(10, opinions=2, predicted=0.8)
    for rater in guests:
        for lease in stored.lease_pairs(10, rater=rater):
            stored.record_answer(lease, Answer.RIGHT, rater)
    charts = get_charts(stored, f"{stored.run.uid}/reward/charts")
    assert "80% on 10 random pairs (95% interval 48% to 100%)" in charts["Reliability"]["hint"]
    assert "0% of 20 answers to random pairs" in charts["Accuracy before training"]["hint"]


@pytest.fixture
def researcher(stored):
    """Judgment 1 is rater-1's "left", and judgment 2 is the researcher's "can't tell"."""
    stored.add_pairs(2)
    [(rater, _)] = stored.invite_raters(count=1)
    stored.record_answer(*stored.lease_pairs(rater=rater), Answer.LEFT, rater)
    stored.record_answer(*stored.lease_pairs(), Answer.CANT_TELL)
    return open_page(stored)


def test_correction_changes_the_label_but_not_the_judgment(stored, researcher):
    for answer in "tie", "right", "right":
        researcher.submit_form("correct", judgment=1, answer=answer)
    assert [label.preference for label in stored.read(judgments.list_labels)] == [0]
    assert stored.list_rows(schema.judgments)[0].answer == "left"
    assert len(stored.list_rows(schema.corrections)) == 2


def test_correction_counts_until_its_judgment_is_undone(stored, researcher):
    researcher.submit_form("correct", judgment=2, answer="tie")
    assert stored.read(judgments.count_labels) == (2, 2, 1)
    stored.undo_answer()
    assert stored.read(judgments.count_labels) == (1, 1, 0)
    assert researcher.submit_form("correct", judgment=2, answer="left").status_code == 409


def test_judgment_of_another_run_cannot_be_corrected(stored, researcher):
    other = open_page(StoredRun(stored.db, "other"))
    assert other.submit_form("correct", judgment=1, answer="left").status_code == 409


def test_erasing_a_rater_deletes_their_corrections(stored, researcher):
    for judgment_id in 1, 2:
        researcher.submit_form("correct", judgment=judgment_id, answer="tie")
    researcher.submit_form("forget", name="rater-1", sure="")
    assert [row.judgment_id for row in stored.list_rows(schema.corrections)] == [2]


def test_runs_that_differ_only_in_seed_share_a_band_on_any_axis(db):
    stored_runs = [
        StoredRun(db, "a", seed=1),
        StoredRun(db, "b", seed=2),
        StoredRun(db, "c", labels=9),
    ]
    for slope, stored in zip([1, 3, 5], stored_runs, strict=True):
        for step, labels in [(0, 1), (10, 2), (20, 2)][: 2 if slope == 3 else 3]:
            stored.write(metrics.add_metrics, step, {"true_return": slope * step, "labels": labels})
    path = "charts?" + "&".join(f"run={stored.run.uid}" for stored in stored_runs)
    seeds, other = get_charts(stored_runs[0], path)["True return"]["lines"]
    assert (seeds["name"], seeds["y"]) == ("hopper labels=700 (2 seeds)", [0, 20])
    assert (seeds["band"], other["band"]) == ([[0, 10], [0, 30]], None)
    assert get_lines(get_charts(stored_runs[0], path + "&axis=labels")["True return"])["c"] == (
        [1, 2],
        [0, 100],
    )


def get_overlay_lines(db, axis, *histories):
    """Return the lines of seeds with these (`axis`, true return) points."""
    seeds = [StoredRun(db, f"seed-{seed}", seed=seed) for seed in range(len(histories))]
    for stored, history in zip(seeds, histories, strict=True):
        for step, (x, y) in enumerate(history):
            stored.write(metrics.add_metrics, step, {axis: x, "true_return": y})
    query = "".join(f"&run={stored.run.uid}" for stored in seeds)
    return get_lines(get_charts(seeds[0], f"charts?axis={axis}{query}")["True return"])


def test_mean_covers_only_the_range_common_to_all_seeds(db):
    lines = get_overlay_lines(db, "seconds", [(1, 0), (5, 0)], [(2, 100), (4, 100), (9, 100)], [])
    assert lines == {"hopper (2 seeds)": ([2, 4, 5], [50, 50, 50])}


def test_seeds_with_no_common_range_are_separate_lines(db):
    lines = get_overlay_lines(db, "seconds", [(1, 0), (2, 0)], [(3, 100), (4, 100)])
    assert lines == {"seed-0": ([1, 2], [0, 0]), "seed-1": ([3, 4], [100, 100])}


def test_returns_before_and_after_an_exclusion_are_not_interleaved(db):
    lines = get_overlay_lines(db, "labels", [(10, 1), (20, 2), (30, 3), (15, 8), (25, 9)])
    assert lines == {"seed-0": ([10, 15, 25], [1, 8, 9])}


def test_status_shows_remaining_time_from_recent_speed(stored):
    page = open_page(stored)
    RunLock(stored.db, stored.run.id)
    for step, seconds in (100_000, 500), (400_000, 800):
        stored.write(metrics.add_metrics, step, {"seconds": seconds})
    stored.write(runs.update_run, status="running", activity="Fitting the reward", steps=400_000)
    text = page.client.get(f"/runs/{stored.run.uid}/").text
    assert "10 min" in text and "new labels to learn from" in text


def test_run_without_a_trainer_is_interrupted_and_cannot_be_paused(stored):
    page = open_page(stored)
    RunLock(stored.db, stored.run.id).release("running")
    assert "dot interrupted" in page.client.get("/runs/").text
    assert page.submit_form("wish", wish="pause").status_code == 409


def test_sac_metrics_have_charts_and_absent_metrics_have_none(stored):
    values = {"agent_critic_loss": 2, "agent_actor_loss": -3, "agent_ent_coef": 0.5}
    stored.write(metrics.add_metrics, 10, values)
    charts = get_charts(stored, f"{stored.run.uid}/charts")
    assert {title: chart["lines"][0]["y"] for title, chart in charts.items()} == {
        "Critic loss": [2],
        "Actor loss": [-3],
        "Entropy coefficient": [0.5],
    }


def get_return_lines(stored_runs, query=""):
    path = "charts?" + "".join(f"run={stored.run.uid}&" for stored in stored_runs) + query
    return {line["name"]: line for line in get_charts(stored_runs[0], path)["True return"]["lines"]}


def add_run(db, name, *points, **settings):
    """Each point is (labels, true return)."""
    stored = StoredRun(db, name, **settings)
    for step, (labels, value) in enumerate(points):
        stored.write(metrics.add_metrics, step, {"labels": labels, "true_return": value})
    return stored


def test_line_keeps_its_color_whatever_else_is_selected(db):
    other = add_run(db, "other", (1, 1), gamma=0.5)
    first, second = (add_run(db, f"seed-{seed}", (1, 1), seed=seed) for seed in (1, 2))
    color = get_return_lines([second])["seed-2"]["color"]
    grouped = get_return_lines([other, first, second])
    assert grouped["hopper gamma=0.98 (2 seeds)"]["color"] == color != grouped["other"]["color"]
    apart = get_return_lines([other, first, second], "seeds=apart")
    assert apart["seed-1"]["color"] == color != apart["seed-2"]["color"]


def test_baseline_spans_the_label_axis_at_its_final_value(db):
    baseline = add_run(db, "baseline", (0, 1), (0, 7), reward="true")
    lines = get_return_lines([baseline, add_run(db, "taught", (10, 1), (50, 5))], "axis=labels")
    assert (lines["baseline"]["x"], lines["baseline"]["y"]) == ([0, 50], [7, 7])


def test_any_metric_is_charted_and_downloads_as_csv_without_formulas(db):
    stored = add_run(db, "=1+1", (10, -1.5), (20, 2))
    path = f"charts?run={stored.run.uid}&metric=labels&metric=true_return"
    assert [*get_charts(stored, path)] == ["labels", "True return"]
    text = open_page(stored).client.get(f"/runs/{path}&csv=true-return").data.decode("utf-8-sig")
    assert text.splitlines() == [
        "line,steps,True return,min,max",
        "'=1+1,0.0,-1.5,,",
        "'=1+1,1.0,2.0,,",
    ]


@pytest.mark.parametrize(
    ("rater", "has_own_goal", "title"),
    [
        ("human", False, "True return"),
        ("oracle", True, "True return"),
        ("human", True, "Built-in reward's return"),
        ("module:function", False, "Built-in reward's return"),
    ],
)
def test_true_return_is_shown_only_for_the_goal_that_it_measures(db, rater, has_own_goal, title):
    stored = add_run(db, "run", (1, 123.4), rater=rater)
    stored.write(runs.update_run, presentation={"has_own_goal": has_own_goal})
    assert {*get_charts(stored, f"{stored.run.uid}/charts")} == {"Labels", title}
    assert ("123.4" in open_page(stored).client.get("/runs/").text) == (title == "True return")


def test_table_is_searched_filtered_and_sorted(db):
    add_run(db, "low", (1, -2), seed=1, goal="Hop left.")
    add_run(db, "none", seed=1, learning_rate=1e-3).write(runs.update_run, status="finished")
    client = open_page(add_run(db, "high", (1, 9), (2, 10), seed=2)).client

    def list_names(query):
        return re.findall(r'data-view aria-label="Chart (\w+)"', client.get(f"/runs/?{query}").text)

    def list_setting_columns(query):
        return re.findall(r'id="column-([\w-]+)"', client.get(f"/runs/?{query}").text)[6:]

    assert list_names("") == ["high", "none", "low"]
    assert list_names("sort=true+return") == ["low", "high", "none"]
    assert list_names("sort=-true+return") == ["high", "low", "none"]
    assert list_names("search=LEFT+seed=1") == ["low"]
    assert list_names("search=learning-rate=1e-3") == list_names("status=finished") == ["none"]
    assert list_names("task=ant") == []
    assert list_setting_columns("") == ["seed", "learning_rate"]
    assert list_setting_columns("search=seed=1") == ["learning_rate"]


def test_stopped_run_shows_a_quoted_resume_command(db):
    stored = StoredRun(db, "my run; ls")
    page = open_page(stored)
    for path in f"/runs/{stored.run.uid}/", page.url:
        assert "rlhf resume &#39;my run; ls&#39;" in page.client.get(path).text


def test_paused_run_is_listed_as_paused(stored):
    RunLock(stored.db, stored.run.id)
    stored.write(runs.update_run, status="running", activity="Paused")
    assert [summary.status for summary in list_summaries()] == ["paused"]
