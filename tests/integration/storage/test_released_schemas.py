"""Data that released versions wrote. It is never regenerated: later code must open it."""

import numpy as np
import pytest

import rlhf
from rlhf.evaluation.summaries import list_summaries
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, gold_pairs, judgments, runs
from rlhf.storage.services import quality
from rlhf.storage.transfer.run_import import import_run
from tests.support.paths import RELEASED
from tests.support.queries import query_run
from tests.support.released import restore_released_database


def load_clip(clip_id):
    return query_run(lambda tx, _: clips.load_clip(tx, clip_id))


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize(
    ("name", "last_label"),
    [
        ("0003.sqlite", 0),
        ("0004.sqlite", 0.5),
        ("0005.sqlite", 0.5),
        ("0006.sqlite", 0.5),
        ("export-1", 0.5),
    ],
)
def test_study_data_is_intact(name, last_label):
    """Ann consented and answered, Bo was excluded, and from 0004 one answer is corrected."""
    if name.startswith("export"):
        import_run(RELEASED / name)
    else:
        restore_released_database(name)
    assert query_run(judgments.list_labels) == [(1, 1, 2, 0, 2), (3, 5, 6, last_label, 1)]
    assert (query_run(runs.get_run).study.quota, query_run(gold_pairs.list_gold_pairs)[0].note) == (
        9,
        "Note",
    )
    assert query_run(lambda tx, run: clips.find_video(tx, run, 6)) == b"a video"
    with Database() as db:
        records = quality.assess_quality(db, 1).records
    assert [(r.name, r.status, r.labels, len(r.consents)) for r in records] == [
        ("local", "active", 1, 0),
        ("Ann", "active", 1, 1),
        ("Bo", "excluded", 1, 0),
    ]


@pytest.mark.usefixtures("each_database")
def test_schema_0001_data_is_intact():
    restore_released_database("0001.sqlite")
    summaries = [(run.name, run.status, run.labels) for run in list_summaries()]
    assert summaries == [("run", "finished", 3), ("oracle", "finished", 3)]
    # Recorded through the rating API: can't tell, left, undo, right, tie, left.
    assert query_run(judgments.count_labels) == (4, 3, 1)
    assert query_run(judgments.list_labels) == [(2, 3, 4, 1, 1), (3, 5, 6, 0.5, 1), (4, 7, 8, 1, 1)]
    assert load_clip(3).render_states.shape == (5, 2)
    assert b"ftyp" in query_run(lambda tx, run: clips.find_video(tx, run, 3))
    assert rlhf.load_policy("run").predict(np.ones(4))[0] == pytest.approx(0.03648176, abs=1e-6)


@pytest.mark.usefixtures("each_database")
def test_schema_0002_data_is_intact():
    restore_released_database("0002.sqlite")
    assert query_run(judgments.list_labels) == [(1, 1, 2, 0, 1), (2, 3, 4, 0.5, 1), (3, 5, 6, 0, 1)]
    clip = load_clip(1)
    observations = clip.next_observations
    assert (observations.shape, observations.sum()) == ((6, 4, 80, 80), 12_938_246)
    assert (clip.render_states.shape, clip.render_states.sum()) == ((6, 160, 160, 3), 35_878_056)
    weights = rlhf.load_policy("run").features_extractor.dense.weight.detach()
    assert float(weights.abs().sum()) == pytest.approx(115.15668)


@pytest.mark.usefixtures("each_database")
def test_schema_0006_keeps_checksums_and_true_returns():
    restore_released_database("0006.sqlite")
    assert rlhf.load_policy("oracle").predict(np.ones(4))[0] == pytest.approx(0.002644, abs=1e-6)
    assert rlhf.report("oracle")[0]["return"] == -2398.3914755564474


@pytest.mark.parametrize(
    ("revision", "name", "labels"),
    [("0001", "oracle", 6), ("0002", "run", 4), ("0006", "oracle", 6)],
)
def test_released_run_resumes(revision, name, labels):
    restore_released_database(f"{revision}.sqlite")
    assert rlhf.resume(name, labels=labels).labels == labels
