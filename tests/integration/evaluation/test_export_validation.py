"""An import rejects corrupt files, and restores what reports depend on."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import rlhf
from rlhf.storage.database import Database
from rlhf.storage.repositories import checkpoints, runs
from tests.support.paths import RELEASED
from tests.support.queries import query_run
from tests.support.toy_envs import (
    train_cached_run,
    train_run,
)

FORMAT_1_EXPORTS = RELEASED / "0.7.0" / "exports"


def assert_import_fails(run_cli, file_name, message):
    code, _, errors = run_cli("import", "out", "--db=new.db")
    assert code == 1 and f"{file_name} is damaged" in errors and message in errors, errors
    assert not Path("new.db").exists()


@pytest.mark.parametrize("pattern", ["weights/*", "clips/*", "videos/*"])
def test_zeroed_bytes_are_rejected(run_json, run_cli, pattern):
    run_json("import", str(FORMAT_1_EXPORTS / "robot"))
    run_json("export", "robot", "out", *["--film"] * pattern.startswith("videos"))
    path = min(Path("out").glob(pattern))
    data = path.read_bytes()
    path.write_bytes(data[:-200] + bytes(100) + data[-100:])
    assert_import_fails(run_cli, path.name, "checksum")


@pytest.mark.parametrize(
    ("name", "array"),
    [("robot", "observations"), ("robot", "poses"), ("robot", "actions"), ("custom", "actions")],
)
def test_clips_of_wrong_width_are_rejected(run_cli, name, array):
    shutil.copytree(FORMAT_1_EXPORTS / name, "out")
    for path in Path("out/clips").iterdir():
        arrays = dict(np.load(io.BytesIO(path.read_bytes())))
        np.savez(path, **arrays | {array: arrays[array][:, 1:]})
    assert_import_fails(run_cli, ".npz", "have shape")


def rename_keys(data, old, new):
    tensors = safetensors.numpy.load(data)
    assert any(key.startswith(old) for key in tensors)
    return safetensors.numpy.save({key.replace(old, new, 1): v for key, v in tensors.items()})


def drop_keys(data, prefix):
    tensors = safetensors.numpy.load(data)
    return safetensors.numpy.save({k: v for k, v in tensors.items() if not k.startswith(prefix)})


CORRUPTIONS = {
    "renamed part": lambda data: rename_keys(data, "policy/", "actor/"),
    "renamed tensor": lambda data: rename_keys(data, "policy/log_std", "policy/std"),
    "renamed optimizer key": lambda data: rename_keys(
        data, "policy_optimiser/0.step", "policy_optimiser/0.t"
    ),
    "missing part": lambda data: drop_keys(data, "policy"),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_missing_checkpoint_key_is_an_error(run_json, run_cli, corruption):
    shutil.copytree(FORMAT_1_EXPORTS / "robot", "out")
    run_json("import", "out")
    [path] = Path("out/weights").iterdir()
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert_import_fails(run_cli, path.name, "key")

    with Database() as db, db.write() as tx:
        checkpoints.insert_checkpoint(tx, 1, checkpoints.Checkpoint(64, path.read_bytes()))
    for load in rlhf.load_policy, lambda name: rlhf.resume(name, steps=128):
        with pytest.raises(rlhf.UserError, match=r"The checkpoint .* key"):
            load("robot")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_weights_are_rejected(run_cli, value):
    shutil.copytree(FORMAT_1_EXPORTS / "robot", "out")
    [path] = Path("out/weights").iterdir()
    tensors = safetensors.numpy.load(path.read_bytes())
    tensors["policy/log_std"] = np.full_like(tensors["policy/log_std"], value)
    path.write_bytes(safetensors.numpy.save(tensors))
    assert_import_fails(run_cli, path.name, "policy/log_std holds NaN")


def test_report_is_the_same_after_export_and_import(run_json):
    train_run(reward="true")
    rlhf.train("reacher", name="branch", branch_from="run", seed=1)
    for name in "run", "branch":
        run_json("export", name, name), run_json("import", name, "--db=new.db")
    assert len(rlhf.report()) == 2 and rlhf.report(db="new.db") == rlhf.report()


def test_format_1_branch_does_not_become_a_baseline(run_json):
    run_json("import", str(FORMAT_1_EXPORTS / "branch"))
    assert query_run(runs.get_run, "branch").origin and rlhf.report()[0]["baseline_return"] is None


def test_run_on_a_frozen_reward_can_be_imported_and_its_first_checkpoint_loaded(run_json):
    train_cached_run()
    rlhf.train("reacher", name="b", reward_from="run", steps=2048)
    run_json("export", "b", "out"), run_json("import", "out", "--db=new.db")
    assert rlhf.load_policy("b@0", "new.db").predict(np.zeros(10))[0].shape == (2,)
