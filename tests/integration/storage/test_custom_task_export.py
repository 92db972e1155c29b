"""Exporting and importing a trained run of a custom task."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import rlhf
from tests.support.paths import EXAMPLES
from tests.support.settings import TINY

SETTINGS = TINY | {
    "envs": 4,
    "first_steps": 1,
    "recent_steps": 512,
    "minibatch": 64,
    "fit_batch": 4,
}


@pytest.fixture
def export_result(run_json):
    source = (EXAMPLES / "harbour.py").read_text()
    Path("mine.py").write_text(source.replace("Harbour-v0", "Mine-v0"))
    rlhf.train("mine:Mine-v0", name="run", rater="oracle", labels=12, steps=512, **SETTINGS)
    yield run_json("export", "run", "out")
    sys.modules.pop("mine", None)


def test_export_has_judgments_versions_and_clips(export_result, run_cli):
    assert export_result["judgments"] == 12
    assert json.loads(Path("out/run.json").read_text())["versions"]["torch"]
    assert np.load("out/clips/c1.npz")["observations"].shape == (22, 6)
    assert "not empty" in run_cli("export", "run", "out")[2]


def test_imported_run_keeps_reward_and_loads_module_only_when_named(
    export_result, run_json, run_cli
):
    env, action = rlhf.make_env("mine:Mine-v0"), np.array([1, 0])
    transition = env.reset(seed=0)[0], action, env.step(action)[0]
    del sys.modules["mine"]
    assert run_json("import", "out", "--db=new.db")["new"]
    expected = rlhf.load_reward("run").predict(*transition)
    assert rlhf.load_reward("run", "new.db").predict(*transition) == expected
    assert "--task" in run_cli("eval", "run", "--db=new.db")[2]
    assert "mine" not in sys.modules
    assert (
        run_json("resume", "run", "--db=new.db", "--task=mine:Mine-v0", "--labels=14")["labels"]
        == 14
    )
    assert run_json("eval", "run", "--db=new.db")["episodes"] == 10
