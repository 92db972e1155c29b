"""Which runs the report and the dashboard group as seeds of one configuration."""

import pytest

import rlhf
from rlhf.experiments import plots
from rlhf.experiments.report_rows import ReportRow, build_rows
from tests.support.flask_client import open_page
from tests.support.reports import add_finished_run
from tests.support.stored_run import StoredRun


def count_overlay_lines(db, *selected):
    query = "&".join(f"run={run.uid}" for run in selected)
    charts = open_page(StoredRun(db)).client.get(f"/runs/charts?{query}").json["overlay"]
    return len(charts[0]["lines"])


def make_source_columns(origin="reward_from=a", **changes):
    source = {"uid": "a" * 32, "step": 512, "label_digest": "0" * 64} | changes
    return {"columns": {"origin": origin, "source": source}}


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize(
    ("first", "second", "expected_label"),
    [
        ({}, {"goal": "Hang still."}, 'goal="Hang still."'),
        ({}, {"task_lines": "arguments = {g = 2}"}, 'arguments={"g": 2}'),
        ({}, {"task_lines": "[settings]\ngamma = 0.5"}, "gamma=0.5"),
        ({"goal": "A" * 99}, {"goal": "A" * 98 + "B"}, 'goal="AAA'),
        (
            {"columns": {"origin": "reward_from=a"}},
            {"columns": {"origin": "reward_from=b"}},
            "reward_from=b",
        ),
        (make_source_columns(), make_source_columns(uid="b" * 32), 'source="bbbb'),
        (make_source_columns(), make_source_columns(step=1024), "source_step=1024"),
        (make_source_columns(), make_source_columns(label_digest="1" * 64), 'source_labels="1111'),
        (make_source_columns(), make_source_columns("branch_from=a"), "branch_from=a"),
    ],
)
def test_runs_that_differ_beyond_seed_get_distinct_labels(db, first, second, expected_label):
    selected = [
        add_finished_run(db, f"first-{seed}", seed, seed=seed, threads=seed, **first)
        for seed in (1, 2)
    ]
    selected.append(add_finished_run(db, "second", 9, seed=3, **second))
    assert count_overlay_lines(db, *selected) == 2
    rows = sorted(rlhf.report(), key=lambda row: row["return"])
    assert [(row["seeds"], row["return"]) for row in rows] == [(2, 1.5), (1, 9)]
    assert rows[0]["variant"] != rows[1]["variant"] and expected_label in rows[1]["variant"]
    assert len({*get_legend_labels(plots.plot_learning_curves(build_rows(db)))}) == 2


def test_equivalent_source_references_form_one_group(db):
    first = add_finished_run(db, "first", 1, seed=1, **make_source_columns("reward_from=a"))
    second = add_finished_run(db, "second", 2, seed=2, **make_source_columns("reward_from=a@512"))
    assert count_overlay_lines(db, first, second) == 1
    assert [row["seeds"] for row in rlhf.report()] == [2]


def test_true_reward_runs_are_grouped_regardless_of_rater_and_labels(db):
    first = add_finished_run(db, "first", 1, reward="true", seed=1)
    second = add_finished_run(db, "second", 2, reward="true", seed=2, rater="noisy", labels=5)
    assert count_overlay_lines(db, first, second) == 1
    assert [row["seeds"] for row in rlhf.report()] == [2]


def test_baseline_applies_across_goals_and_settings_but_not_environments(db):
    add_finished_run(db, "baseline", 50, reward="true")
    add_finished_run(db, "goal", 1, task_lines='goal = "Hang still."')
    add_finished_run(db, "settings", 2, task_lines="[settings]\ngamma = 0.5")
    add_finished_run(db, "gravity", 3, task_lines="arguments = {g = 2}")
    baselines = {row["return"]: row["baseline_return"] for row in rlhf.report()}
    assert baselines == {50: 50, 1: 50, 2: 50, 3: None}


def test_score_is_normalized_between_random_policy_and_baseline():
    row = ReportRow("task", "oracle", 1, 1, random_return=-10, baseline_return=30)
    assert [row.normalize_return(value) for value in (-10, 20, 30)] == [0, 0.75, 1]
    assert (
        ReportRow("task", "oracle", 1, 1, random_return=5, baseline_return=4).normalize_return(9)
        is None
    )


def test_each_task_definition_has_separate_panel(db):
    add_finished_run(db, "default", 1)
    add_finished_run(db, "gravity", 2, task_lines="arguments = {g = 2}")
    rows = build_rows(db)
    for plot in plots.plot_returns, plots.plot_learning_curves:
        titles = {axes.get_title().replace("\n", " ") for axes in plot(rows).axes}
        assert titles == {"Pendulum-v1, arguments={}", 'Pendulum-v1, arguments={"g": 2}'}


def test_learning_curve_is_not_extrapolated(db):
    add_finished_run(db, "first", 1, seed=1, curve=[(200, 0), (1000, 80)])
    add_finished_run(db, "second", 2, seed=2, curve=[(400, 40), (800, 80)])
    [line] = plots.plot_learning_curves(build_rows(db)).axes[0].lines
    assert line.get_xydata().tolist() == [[400, 30], [800, 70]]
