"""Trained runs of release 0.7.0: a database (schema 0006) and exports (format 1)."""

import shutil

import numpy as np
import pytest

import rlhf
from tests.support.paths import EXAMPLES, RELEASED
from tests.support.released import restore_released_database

RELEASE = RELEASED / "0.7.0"


def load_transitions(recorded):
    """A Dict observation is stored as one array for each key, named `observations.KEY`."""
    return [
        recorded[name]
        if name in recorded
        else {key.partition(".")[2]: recorded[key] for key in recorded if key.startswith(name)}
        for name in ("observations", "actions", "next_observations")
    ]


@pytest.fixture(autouse=True)
def custom_env(isolate_test):
    shutil.copy(EXAMPLES / "harbour.py", ".")


@pytest.fixture(params=["database", "export"])
def restore_run(request, run_json):
    if request.param == "database":
        return lambda name: restore_released_database("0.7.0/runs.sqlite")
    return lambda name: run_json("import", f"{RELEASE}/exports/{name}")


@pytest.mark.usefixtures("each_database")
@pytest.mark.parametrize("name", ["robot", "game", "custom"])
def test_run_reproduces_recorded_outputs(name, restore_run):
    """`outputs/` has inputs, and what that release computed from them. It is never regenerated."""
    restore_run(name)
    recorded = np.load(RELEASE / "outputs" / f"{name}.npz")
    transitions = load_transitions(recorded)
    policy, logits = rlhf.load_policy(name), []
    policy.action_net.register_forward_hook(lambda _, __, output: logits.append(output.numpy()))
    actual = {"actions": policy.predict(transitions[0], deterministic=True)[0], "logits": logits[0]}
    actual["rewards"], actual["spreads"] = rlhf.load_reward(name).predict(*transitions)
    # Recorded in float32. Convolutions run in bfloat16 where the processor has it.
    tolerance = 0.05 if name == "game" else 1e-4
    for key, values in actual.items():
        expected = recorded[f"expected_{key}"]
        assert values == pytest.approx(expected, abs=tolerance * float(abs(expected).max())), key


@pytest.mark.parametrize(
    ("each_database", "name"),
    [("sqlite", "robot"), ("sqlite", "game"), ("sqlite", "custom"), ("postgresql", "robot")],
    indirect=["each_database"],
)
def test_run_resumes(each_database, name, restore_run):
    restore_run(name)
    task = "harbour:Harbour-v0" if name == "custom" else None
    resumed = rlhf.resume(name, task=task, labels=6, steps=256)
    assert (resumed.status, resumed.labels, resumed.steps) == ("finished", 6, 256)


def test_unchanged_sweep_counts_as_finished(capsys):
    restore_released_database("0.7.0/runs.sqlite")
    for name in "sweep.toml", "boat.toml":
        shutil.copy(RELEASE / name, ".")
    names = [outcome.name for outcome in rlhf.sweep("sweep.toml")]
    assert names == ["pendulum_99df1d40", "boat_9989ea76"]
    assert "of which finished: 2" in capsys.readouterr().out
