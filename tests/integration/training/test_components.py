import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import rlhf
from rlhf.core.settings import Settings
from rlhf.storage.database import Database
from rlhf.storage.repositories import judgments, raters, runs
from tests.support import components
from tests.support.settings import TINY, format_flags

EXAMPLES = Path(__file__).parents[3] / "examples"
SETTINGS = TINY | {"labels": 16, "steps": 3000, "recent_steps": 1024, "rollout_steps": 32}
SETTINGS |= {"first_fit": 2}
EXAMPLE_NAMES = {
    "rater": "smoothness_rater:compare_clips",
    "select": "entropy_selector:select_pairs",
    "reward_network": "residual_network:ResidualReward",
    "reward_loss": "brier_loss:compute_loss",
}
FAULTY_NAMES = {
    "rater": "tests.support.components:rate_left",
    "select": "tests.support.components:select_last",
    "reward_network": "tests.support.components:LinearReward",
    "ensemble": "tests.support.components:CustomEnsemble",
    "reward_loss": "tests.support.components:compute_loss",
}


@pytest.fixture
def examples():
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    yield
    unload_examples()


def unload_examples():
    for name in EXAMPLE_NAMES.values():
        sys.modules.pop(name.partition(":")[0], None)


def read_run(name):
    with Database() as db, db.read() as tx:
        run = runs.get_run_by_name(tx, name)
        return run, judgments.list_judgments(tx, run.id)


def test_examples_work_as_flags_and_config_keys_and_survive_resume(examples, run_cli):
    flags = {kind: EXAMPLE_NAMES[kind] for kind in ("rater", "select")}
    keys = (f'{kind} = "{EXAMPLE_NAMES[kind]}"\n' for kind in ("reward_network", "reward_loss"))
    Path("c.toml").write_text("".join(keys))
    arguments = format_flags(SETTINGS | flags | {"name": "run", "config": "c.toml"})
    assert run_cli("train", "reacher", *arguments)[0] == 0
    unload_examples()

    assert run_cli("resume", "run", "--labels=24", "--steps=5000")[0] == 0

    assert all(name.partition(":")[0] in sys.modules for name in EXAMPLE_NAMES.values())
    run, answers = read_run("run")
    assert (run.status, len(answers)) == ("finished", 24)
    assert all(0 < answer.target < 1 for answer in answers)
    assert len({answer.target for answer in answers}) == 24
    [row] = rlhf.report("run")
    assert all(name in row["variant"] for name in EXAMPLE_NAMES.values())


def test_example_sweep_reports_a_row_for_each_selector(examples, monkeypatch):
    monkeypatch.setattr(Settings, "core_count", 1)  # one trainer process, to import torch once
    text = Path("selectors.toml").read_text().partition("seed")[0]
    lines = (f"{key} = {value}\n" for key, value in SETTINGS.items())
    Path("selectors.toml").write_text(text + "".join(lines))

    assert {outcome.status for outcome in rlhf.sweep("selectors.toml")} == {"finished"}

    rows = rlhf.report()
    assert [row["seeds"] for row in rows] == [1] * 4
    assert sum("select=entropy_selector:select_pairs" in row["variant"] for row in rows) == 1


def test_selector_gets_clips_and_its_choices_are_asked():
    chosen, asked = set(), set()

    def select_last(probabilities, clips, count):
        assert probabilities.shape == (12, len(clips))
        chosen.update(frozenset(c.actions.tobytes() for c in pair) for pair in clips[-count:])
        return range(len(clips) - count, len(clips))

    def rate(left, right):
        asked.add(frozenset(clip.actions.tobytes() for clip in (left, right)))
        return "left"

    rlhf.train("reacher", rater=rate, select=select_last, name="run", **SETTINGS)

    assert chosen and chosen <= asked
    with pytest.raises(rlhf.UserError, match="Pass it again from Python, as select="):
        rlhf.resume("run", labels=20, rater=rate)
    assert rlhf.resume("run", labels=20, rater=rate, select=select_last).labels == 20


@pytest.mark.parametrize(
    ("kind", "faults"),
    [
        ("rater", {"raise": "planted", "range": "1.5", "shape": "[0, 1]", "nan": "nan"}),
        ("select", {"raise": "planted", "range": "index -1", "shape": "shape (1,", "nan": "nan"}),
        ("reward_network", {"raise": "planted", "shape": ", 2). It", "nan": "reward nan"}),
        ("ensemble", {"raise": "planted", "shape": ", 2). It", "nan": "reward nan"}),
        ("reward_loss", {"raise": "planted", "shape": "shape ()", "nan": "returned nan"}),
    ],
)
def test_faulty_component_is_named_and_the_run_resumes_with_its_labels(kind, faults):
    name, kind = FAULTY_NAMES[kind], kind.replace("ensemble", "reward_network")
    rlhf.train("reacher", name="run", **{"rater": "oracle", kind: name}, **SETTINGS)
    expected_ids = [answer.id for answer in read_run("run")[1]]

    for fault, expected_value in faults.items():
        Path("fault").write_text(fault)
        with pytest.raises(rlhf.UserError) as error:
            rlhf.resume("run", labels=60, steps=6000)
        assert name in str(error.value) and expected_value in str(error.value)
        assert read_run("run")[0].status == "failed"

    Path("fault").unlink()
    summary = rlhf.resume("run")
    assert (summary.status, summary.labels) == ("finished", 60)
    assert [answer.id for answer in read_run("run")[1]][:16] == expected_ids


def test_importable_objects_are_stored_by_name():
    objects = {"reward_network": components.LinearReward, "reward_loss": components.compute_loss}
    rlhf.train("reacher", rater="oracle", name="run", **objects, **SETTINGS)

    settings = read_run("run")[0].settings
    assert [getattr(settings, kind) for kind in objects] == [FAULTY_NAMES[kind] for kind in objects]


@pytest.mark.parametrize("kind", list(EXAMPLE_NAMES))
@pytest.mark.parametrize("name", ["no_such_module:name", "math:pi", "misspelled"])
def test_bad_component_name_is_refused_before_a_run_exists(kind, name):
    with pytest.raises(rlhf.UserError, match=name.partition(":")[0]):
        rlhf.train("reacher", **{"rater": "oracle", kind: name})
    assert not Path("rlhf.db").exists()


def test_imported_run_executes_no_component_until_it_is_named_again(examples, run_cli):
    rlhf.train("reacher", name="run", db="source.db", **EXAMPLE_NAMES, **SETTINGS)
    assert run_cli("export", "run", "exported", "--db=source.db")[0] == 0
    unload_examples()

    assert run_cli("import", "exported")[0] == 0
    assert np.isfinite(rlhf.evaluate("run", episodes=1)["true_return"])
    with pytest.raises(rlhf.UserError, match="mistyped"):
        rlhf.resume("run", labels=20, **dict.fromkeys(EXAMPLE_NAMES, "mistyped:name"))
    for refused in (
        lambda: rlhf.resume("run", labels=20),
        lambda: rlhf.load_reward("run"),
        lambda: rlhf.train("reacher", branch_from="run"),
        lambda: rlhf.train("reacher", reward_from="run"),
    ):
        with pytest.raises(rlhf.UserError, match="residual_network:ResidualReward"):
            refused()
    assert not any(name.partition(":")[0] in sys.modules for name in EXAMPLE_NAMES.values())

    assert run_cli("resume", "run", "--labels=20", *format_flags(EXAMPLE_NAMES))[0] == 0
    assert rlhf.resume("run", labels=24).labels == 24


def test_selector_gets_infos_of_a_custom_task():
    keys = set()

    def select(probabilities, clips, count):
        keys.update(clips[0][0].infos[0])
        return range(count)

    rlhf.train("FrozenLake-v1", rater="oracle", select=select, **SETTINGS)

    assert keys == {"prob"}


def test_rater_gets_infos_and_frames_of_a_custom_task(examples):
    shapes = set()

    def rate(left, right):
        shapes.add((len(left.frames), len(left.infos), len(left.actions), left.frames.shape[-1]))
        return "tie"

    rlhf.train("harbour:Harbour-v0", rater=rate, record_frames=True, **SETTINGS | {"labels": 4})

    assert shapes and all(a == b == c and channels == 3 for a, b, c, channels in shapes)


def test_renaming_an_imported_run_trusts_only_the_new_name(examples, run_cli):
    settings = SETTINGS | {"reward_network": EXAMPLE_NAMES["reward_network"]}
    rlhf.train("reacher", rater="oracle", name="run", db="source.db", **settings)
    assert run_cli("export", "run", "exported", "--db=source.db")[0] == 0
    assert run_cli("import", "exported")[0] == 0
    unload_examples()
    shutil.copy("residual_network.py", "reviewed_network.py")

    rlhf.resume("run", reward_network="reviewed_network:ResidualReward")
    rlhf.load_reward("run")

    assert "residual_network" not in sys.modules and sys.modules.pop("reviewed_network")


def test_run_resumes_with_a_corrected_network_of_another_shape():
    with pytest.raises(rlhf.UserError, match="WideReward returned shape"):
        rlhf.train(
            "reacher", rater="oracle", name="run", reward_network=components.WideReward, **SETTINGS
        )

    assert rlhf.resume("run", reward_network=components.LinearReward).status == "finished"


def test_unimportable_network_can_be_given_under_another_name():
    class LocalReward(components.LinearReward):
        pass

    rlhf.train("reacher", rater="oracle", name="run", reward_network=LocalReward, **SETTINGS)
    moved = {"reward_network": components.MovedReward}
    settings = SETTINGS | moved
    del settings["fit_updates"]

    rlhf.train("reacher", reward_from="run", name="frozen", **settings)

    env = rlhf.make_env("reacher")
    observation = env.reset(seed=0)[0]
    step = observation, env.action_space.sample(), observation
    expected = rlhf.load_reward("run", reward_network=LocalReward)(*step)
    assert rlhf.load_reward("run", **moved)(*step) == expected
    assert rlhf.load_reward("frozen")(*step) == pytest.approx(expected, abs=1e-4)


def test_renamed_rater_stays_one_rater():
    answers = iter(["left"] * 3)
    with pytest.raises(rlhf.UserError, match="StopIteration"):
        rlhf.train("reacher", rater=lambda left, right: next(answers), name="run", **SETTINGS)

    assert rlhf.resume("run", rater=components.rate_left).labels == 16

    with Database() as db, db.read() as tx:
        run_raters = raters.list_raters(tx, read_run("run")[0].id)
    assert [rater.name for rater in run_raters] == [FAULTY_NAMES["rater"]]


def test_or_resume_repeats_a_warm_start_that_overrode_the_task_files_rater():
    Path("task.toml").write_text('env = "CartPole-v1"\n[settings]\nrater = "oracle"\n')
    settings = TINY | {"steps": 1000, "rollout_steps": 32}
    rlhf.train("task.toml", name="source", labels=8, **settings)

    for _ in range(2):
        run = rlhf.train("task.toml", labels_from="source", name="run", or_resume=True, **settings)
        assert run.status == "finished"
