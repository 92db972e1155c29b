"""Expanding sweep files into named runs."""

from pathlib import Path

import pytest

from rlhf.experiments.grid import expand_sweep_file
from tests.support.sweeps import write_sweep_file


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sead": [1]}, "Did you mean 'seed'"),
        ({"labels_from": "run", "rater": "human"}, "synthetic rater"),
        ({"seed": []}, "a list of one or more"),
        ({"seed": [[1]]}, "a list of one or more"),
        ({"task": 3}, "a quoted string"),
        ({"rater": ["oracle", "human"]}, "synthetic rater"),
        ({"seed": [*range(101)], "labels": [*range(1, 101)]}, "10,100 runs"),
    ],
)
def test_invalid_sweep_file_is_rejected_before_database_is_created(run_cli, options, message):
    assert (
        message in run_cli("sweep", write_sweep_file(**options))[2] and not Path("rlhf.db").exists()
    )


def test_key_spelling_and_order_do_not_change_run():
    Path("a.toml").write_text('task = "ant"\nrater = "oracle"\nclip_seconds = 2.0\nsteps = 1000')
    Path("b.toml").write_text('Steps = 1e3\nclip-seconds = [2]\nRater = "Oracle"\ntask = "ant"')
    assert expand_sweep_file(Path("a.toml")) == expand_sweep_file(Path("b.toml"))


def test_run_names_are_stable():
    """A changed name would make a stored sweep train its finished runs again."""
    path = write_sweep_file(seed=[0, 1], reward=["learned", "true"], name="demo")
    assert [spec.name for spec in expand_sweep_file(Path(path))] == [
        "demo_reacher_seed=0_reward=learned_66e0906f",
        "demo_reacher_seed=0_reward=true_021ad5a8",
        "demo_reacher_seed=1_reward=learned_7fdcdce9",
        "demo_reacher_seed=1_reward=true_4288c03f",
    ]
