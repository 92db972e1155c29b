import logging

import pytest

from rlhf.core.command import format_command
from rlhf.envs.registry import TASKS
from rlhf.runtime.run_log import record_run_log
from rlhf.storage.database import Database
from rlhf.storage.repositories import log_entries, runs
from rlhf.storage.repositories.raters import get_or_create_rater
from rlhf.storage.services import budget
from rlhf.storage.services.run_lock import RunLock
from rlhf.storage.transfer.run_export import export_run
from rlhf.storage.transfer.run_import import import_run
from tests.support.stored_run import StoredRun


def test_log_has_warnings_without_names_and_the_traceback(stored, caplog):
    with pytest.raises(ValueError), record_run_log(RunLock(stored.db, stored.run.id)):
        with stored.db.write():
            logging.getLogger("rlhf").warning("Ann errs.", extra={"anonymous_message": "One errs."})
        raise ValueError("bad \udcff")
    warning, traceback = stored.read(log_entries.list_entries)
    assert (warning.kind, warning.text) == ("warning", "One errs.") and "Ann errs." in caplog.text
    assert traceback.text.endswith("ValueError: bad \\udcff\n") and __file__ in traceback.text


@pytest.mark.parametrize("goal", [TASKS["hopper"].goal, "Hop left."])
def test_goal_replaces_the_presets_advice(db, goal):
    stored = StoredRun(db, goal=goal)
    with record_run_log(RunLock(db, stored.run.id)):
        presentation = stored.read(runs.get_run).presentation
    assert presentation.has_own_goal == (goal == "Hop left.") == (not presentation.advice)


def test_every_preset_says_when_to_answer_equal():
    for task in TASKS.values():
        assert 2 <= len(task.advice) <= 3 and "equally good" in task.advice[-1], task.name


def test_command_is_quoted_for_a_shell():
    options = {"goal": "Hop; rm", "near_zero": False, "seed": 0, "name": None}
    expected = "rlhf train 'my task.toml' --goal 'Hop; rm' --no-near-zero --seed 0"
    assert format_command("train", "my task.toml", options) == expected


def test_log_presentation_and_finish_survive_export(stored, tmp_path):
    stored.add_pairs(1, video=None)
    stored.record_answers(stored.write(get_or_create_rater, "oracle", "synthetic"), "left")
    stored.write(log_entries.add_entry, "warning", "Careful.")
    stored.write(runs.update_run, presentation={"advice": ["Look."]})
    stored.write(budget.finish_labeling)
    export_run(stored.db, "run", tmp_path / "export")
    import_run(tmp_path / "export", "other.db")
    with Database("other.db") as other, other.read() as tx:
        imported, log = runs.get_run(tx, 1), log_entries.list_entries(tx, 1)
    assert log == stored.read(log_entries.list_entries)
    assert imported.presentation.advice == ("Look.",)
    assert imported.finish_snapshot.schedule == stored.run.schedule
