"""Stepping a task's training environments at random."""

from contextlib import closing, contextmanager

import numpy as np

from rlhf.config.resolution import resolve_settings
from rlhf.config.tasks import find_task
from rlhf.data.rollouts import RolloutSource


@contextmanager
def open_rollouts(reference, steps=30, **options):
    """Yield the task, its settings, and a function that returns the next rollout."""
    task = find_task(reference, options)
    copies = {} if task.spec.env_count else {"envs": 3}
    settings = resolve_settings(task, {"rater": "oracle", "threads": 1, **copies, **options})
    task.validate(settings)
    random = np.random.default_rng(0)

    def act(observations, masks=None):
        masks = [None] * len(observations) if masks is None else masks
        return np.array([task.spaces.sample_action(random, mask) for mask in masks])

    with closing(task.make_vector_env(settings)) as env:
        recorded_count = task.count_recorded_envs(settings)
        source = RolloutSource(
            env, task.spaces, rollout_steps=steps, recorded_count=recorded_count, seed=0
        )
        yield task, settings, lambda: source.collect_rollout(act).recorded


def collect_steps(reference, steps=30, **options):
    with open_rollouts(reference, steps, **options) as (_, _, collect_rollout):
        return collect_rollout()
