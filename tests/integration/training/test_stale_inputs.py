"""Resumed and reused runs reflect the current labels and inputs."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import rlhf
from rlhf.core.answer import Answer
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, judgments, raters, runs
from tests.support.queries import find_latest_checkpoint, query_run
from tests.support.toy_envs import (
    SMALL_SETTINGS,
    copy_examples,
    train_cached_run,
    train_run,
)

FIT_SETTINGS = {"labels": 24, "fit_updates": 50, "fit_batch": 16, "sparsity": 0, "select": "random"}
REVERSED_ANSWERS = {"left": "right", "right": "left", "tie": "tie"}


def measure_accuracy(name, label_source="run"):
    """Return the accuracy of the reward of run `name` on the labels of run `label_source`."""
    reward = rlhf.load_reward(name)

    def score_clip(clip_id):
        clip = query_run(lambda tx, _: clips.load_clip(tx, clip_id), label_source)
        return reward(clip.observations, clip.actions, clip.observations).sum()

    labels = query_run(judgments.list_labels, label_source)
    return np.mean(
        [
            (score_clip(label.first_clip_id) > score_clip(label.second_clip_id)) == label.preference
            for label in labels
        ]
    )


def reverse_answers_by_import(run_json):
    run_json("export", "run", "out")
    header, *rows = (line.split(",") for line in Path("out/judgments.csv").read_text().splitlines())
    rows = [[*row[:3], REVERSED_ANSWERS[row[3]], *row[4:]] for row in rows]
    Path("out/judgments.csv").write_text("\n".join(map(",".join, [header, *rows])))
    assert run_json("import", "out")["corrected"] == len(rows)


@pytest.mark.parametrize("operation", ["load_reward", "reward_from", "branch_from", "resume"])
def test_reward_follows_corrected_answers(run_json, operation):
    train_cached_run(**FIT_SETTINGS, steps=1024)
    assert measure_accuracy("run") > 0.8
    reverse_answers_by_import(run_json)
    if operation == "resume":
        rlhf.resume("run", steps=1280)
    elif operation != "load_reward":
        rlhf.train("reacher", name="new", steps=256, threads=1, **{operation: "run"})
    assert measure_accuracy("new" if operation.endswith("from") else "run") > 0.8


def test_loaded_reward_ignores_excluded_rater(run_json):
    train_cached_run(**FIT_SETTINGS, steps=1024)
    with Database() as db, db.write() as tx:
        for rater in raters.invite_raters(tx, 1, [], 3):
            for judgment in judgments.list_judgments(tx, 1)[:24]:
                answer = Answer(REVERSED_ANSWERS[judgment.answer])
                judgments.add_imported_judgment(
                    tx, rater, judgment.pair_number, answer, judgment.swapped
                )
    rlhf.train(
        "reacher",
        name="crowd",
        labels_from="run",
        **SMALL_SETTINGS | FIT_SETTINGS | {"labels": 96, "rater": "none"},
    )
    for number in 1, 2, 3:
        run_json("raters", "exclude", "run", f"rater-{number}")
    assert measure_accuracy("crowd") < 0.3
    for number in 1, 2, 3:
        run_json("raters", "exclude", "crowd", f"rater-{number} in run")
    assert measure_accuracy("crowd") > 0.8


def test_current_reward_is_loaded_without_refit(caplog):
    train_cached_run(steps=2560)
    rlhf.load_reward("run"), rlhf.load_reward("run@1024")
    assert "have changed" not in caplog.text


def test_resume_counts_each_labeled_step_once_in_input_statistics():
    train_cached_run(clip_seconds=0.2)
    rlhf.resume("run", labels=16)
    tensors = safetensors.numpy.load(query_run(find_latest_checkpoint).weights)
    assert tensors["ensemble/standardiser.count"] == 16 * 2 * 10


def test_or_resume_rejects_changed_goal_task_file_or_source(run_json):
    def train_or_resume(task="boat.toml", **options):
        return train_run(
            task, name="new", or_resume=True, **{"goal": "Moor.", "labels_from": "a"} | options
        )

    copy_examples()
    Path("boat.toml").write_text('env = "harbour:Harbour-v0"')
    train_run("boat.toml", name="a"), train_run("boat.toml", name="b")
    assert train_or_resume() == train_or_resume()
    with pytest.raises(rlhf.UserError, match=r"the goal 'Moor\.', not 'Sail\.'"):
        train_or_resume(goal="Sail.")
    with pytest.raises(rlhf.UserError, match="labels_from=a, not labels_from=b"):
        train_or_resume(labels_from="b")
    Path("windy.toml").write_text('env = "harbour:Harbour-v0"\narguments = { current = 0.01 }')
    with pytest.raises(rlhf.UserError, match="the task's arguments"):
        train_or_resume("windy.toml")
    run_json("delete", "a", "--yes")
    assert train_or_resume().status == "finished"
    train_run("boat.toml", name="a", seed=1)
    with pytest.raises(rlhf.UserError, match="have changed since"):
        train_or_resume()


def write_sweep(**options):
    lines = (f"{key} = {value!r}\n" for key, value in (SMALL_SETTINGS | options).items())
    Path("sweep.toml").write_text("".join(lines))


def run_sweep():
    [outcome] = rlhf.sweep("sweep.toml")
    assert (outcome.status, outcome.error) == ("finished", "")
    return outcome.name


def test_sweep_trains_again_after_task_file_is_edited():
    copy_examples()
    write_sweep(task="boat.toml", rater="oracle")
    names = []
    for hold in 1, 2, 2, 1:
        Path("boat.toml").write_text(f'env = "harbour:Harbour-v0"\nhold = {hold}')
        names.append(run_sweep())
        assert query_run(runs.get_run, names[-1]).task_spec.source.hold == hold
    assert names[0] == names[3] != names[1] == names[2]


def test_sweep_trains_again_after_source_labels_change(run_json):
    train_cached_run()
    write_sweep(task="reacher", labels_from="run", rater="none")
    first_name = run_sweep()
    reverse_answers_by_import(run_json)
    second_name = run_sweep()
    assert first_name != second_name == run_sweep()
