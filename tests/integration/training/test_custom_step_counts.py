"""Reported steps are the steps that the simulators took."""

from pathlib import Path

import gymnasium as gym

import rlhf
from rlhf.storage.repositories import metrics, runs
from tests.support.queries import query_run
from tests.support.toy_envs import (
    train_run,
)


class StepCounter(gym.Wrapper):
    """It appends its step count to a file as it closes."""

    step_count = 0

    def step(self, action):
        self.step_count += 1
        return self.env.step(action)

    def close(self):
        with Path("counts.txt").open("a") as file:
            print(self.step_count, file=file)


def make_counted_env():
    return StepCounter(gym.make("CartPole-v1"))


def count_training_steps():
    """The 16 training copies close last, after those that only tried the environment."""
    return sum(map(int, Path("counts.txt").read_text().split()[-16:]))


def test_every_training_step_is_reported():
    # The rollout and warm-up sizes are the defaults; only the optimization is shortened.
    options = {"labels": 10, "steps": 2000, "threads": 1, "fit_updates": 1, "epochs": 1}
    first = rlhf.train(make_counted_env, name="run", rater="oracle", **options)
    assert first.steps == count_training_steps() < 8000
    run = rlhf.resume("run", task=make_counted_env, steps=first.steps + 8192)
    assert run.steps == first.steps + count_training_steps()
    assert run.steps == query_run(metrics.list_metrics)[-1]["step"]


def test_schedule_starts_after_warmup_steps():
    train_run(steps=2560, labels=20, warmup=0.25, rounds=20)
    first_row, schedule = query_run(metrics.list_metrics)[0], query_run(runs.get_run).schedule
    assert (schedule.start_steps, first_row["step"]) == (256, 512)
    assert first_row["labels"] == schedule.count_labels_due(2, query_run(runs.get_run).settings)
