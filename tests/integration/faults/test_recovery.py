"""Recovery from a suspended trainer, a database restart and a corrupt checkpoint."""

import pytest

from rlhf.storage.database import Database
from rlhf.storage.repositories import checkpoints, judgments, metrics, runs
from tests.support.corruption import corrupt_latest_checkpoint
from tests.support.heartbeats import expire_heartbeat
from tests.support.polling import wait_until
from tests.support.queries import query_run
from tests.support.settings import TINY, TINY_FLAGS

TRAIN_WITH_ORACLE = (
    "train",
    "reacher",
    "--name=run",
    "--rater=oracle",
    "--labels=40",
    "--steps=15000",
)


@pytest.mark.usefixtures("postgres_url")
def test_suspended_trainer_is_replaced_and_writes_nothing_afterwards(start_command, run_cli, db):
    def read_state():
        return [
            query_run(query)
            for query in (runs.get_run, checkpoints.list_checkpoints, metrics.list_metrics)
        ]

    suspended = start_command(*TRAIN_WITH_ORACLE, *TINY_FLAGS)
    wait_until(lambda: "steps" in suspended.output)
    suspended.process.suspend()
    expire_heartbeat(db, query_run(runs.get_run).id)
    assert run_cli("resume", "run")[0] == 0
    final_state = read_state()
    suspended.process.resume()
    assert suspended.wait() == 1 and "Another trainer has taken this run over" in suspended.output
    assert read_state() == final_state and query_run(judgments.count_labels).labels == 40


@pytest.mark.usefixtures("postgres_url")
def test_trainer_resumes_after_database_restart(start_command, postgres):
    trainer = start_command(*TRAIN_WITH_ORACLE, *TINY_FLAGS)
    wait_until(lambda: "steps" in trainer.output)
    postgres.stop()
    try:
        wait_until(lambda: "Waiting, to go on" in trainer.output)
    finally:
        postgres.start()
    assert trainer.wait() == 0 and query_run(judgments.count_labels).labels == 40


def test_corrupt_final_checkpoint_is_reported_and_retrained(run_json, run_cli):
    steps = run_json(*TRAIN_WITH_ORACLE, "--steps=4096", *TINY_FLAGS)["steps"]
    with Database() as db, db.write() as tx:
        corrupt_latest_checkpoint(tx, 1)
    assert "is damaged" in run_cli("eval", "run")[2]
    # The first update after a resume needs two rollouts, to refill the trajectory buffer. Both
    # count as steps, and the previous checkpoint was only one rollout short of the budget.
    rollout_size = TINY["envs"] * TINY["rollout_steps"]
    assert run_json("resume", "run")["steps"] == steps + rollout_size
    assert run_json("eval", "run")["true_return"] < 0
