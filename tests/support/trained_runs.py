"""Helpers for tests that train a run in the test's own process."""

from dataclasses import replace
from types import SimpleNamespace

import torch

import rlhf
from rlhf.agent.registry import make_agent
from rlhf.config.components import Components
from rlhf.envs.registry import TASKS
from rlhf.reward.factory import make_reward_trainer
from rlhf.storage.repositories import runs
from rlhf.training.reward_updater import RewardUpdater
from rlhf.training.state import TrainingState
from tests.support.queries import query_run


def patch_script(monkeypatch, task_name, script):
    """Replace a preset's true reward function for one test."""
    monkeypatch.setitem(TASKS, task_name, replace(TASKS[task_name], script=script))


def load_policy_vector(name="run"):
    return torch.cat([parameter.flatten() for parameter in rlhf.load_policy(name).parameters()])


def list_table_rows(table):
    """Return the rows of every run in the default database, by id. A run "run" must exist."""
    return query_run(lambda tx, _: tx.execute(table.select().order_by(table.c.id)).all())


def restore_training_state(checkpoint):
    """Return new networks and optimizers for the run "run", with `checkpoint` loaded."""
    run = query_run(runs.get_run)
    task = TASKS[run.task]
    updater = RewardUpdater(None, make_reward_trainer(task, run.settings, Components()), 0)
    state = TrainingState(SimpleNamespace(step=0), make_agent(task, run.settings), updater)
    state.load_checkpoint(checkpoint)
    return state
