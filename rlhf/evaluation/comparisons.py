"""Rendering two agents for a blind comparison."""

import logging
from collections import deque

import numpy as np

from rlhf.config.tasks import load_task, restore_task
from rlhf.core.clip_format import decode_clip, encode_clip
from rlhf.core.errors import UserError
from rlhf.core.transitions import Transitions
from rlhf.evaluation.episodes import play_episode, restore_policy
from rlhf.storage.database import Database
from rlhf.storage.location import Location
from rlhf.storage.repositories import checkpoints, comparisons
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.storage.repositories.clips import compute_end_fraction
from rlhf.storage.repositories.runs import Run

_MAX_END_SECONDS = 20  # into an episode


def create_comparison(
    first: str, second: str, db: Location, pair_count: int, seconds: float, seed: int
) -> comparisons.ComparisonResult:
    """Open `pair_count` pairs for the raters of `first`. Both agents are RUN or RUN@STEP."""
    with Database(db) as database:
        with database.read() as tx:
            agents = [checkpoints.resolve_checkpoint(tx, name) for name in (first, second)]
            (run, checkpoint), (other_run, other_checkpoint) = agents
            comparison_count = len(comparisons.list_results(tx, run.id))
        if run.study.quota:
            logging.getLogger("rlhf").warning(
                "Raters at their quota get no pairs until it is raised."
            )
        if run.task != other_run.task:
            raise UserError(
                f"{first} plays {run.task} and {second} {other_run.task}: they must match."
            )
        if checkpoint == other_checkpoint:
            raise UserError(
                f"Both name the agent of step {checkpoint.step:,}. Compare two different ones."
            )

        # Both agents get the same reset seeds and time windows, and every pair its own.
        random, task = (
            np.random.default_rng([seed, comparison_count]),
            restore_task(run.task, run.task_spec),
        )
        reset_seeds = random.integers(2**31, size=pair_count).tolist()
        max_end = max(seconds, min(_MAX_END_SECONDS, task.episode_seconds))
        trials = list(
            zip(reset_seeds, random.uniform(seconds, max_end, pair_count).tolist(), strict=True)
        )
        sides = [_render_agent(*agent, trials, seconds) for agent in agents]
        with database.write(run.id) as tx:
            comparisons.add_comparison(tx, run.id, *sides)
            return comparisons.list_results(tx, run.id)[-1]


def _render_agent(
    run: Run, checkpoint: Checkpoint, trials: list[tuple[int, float]], seconds: float
) -> comparisons.ComparedAgent:
    task, clips = load_task(run), []
    policy, renderer, length = (
        restore_policy(run, task, checkpoint),
        task.make_renderer(),
        task.count_steps(seconds),
    )
    print(f"Rendering {run.name} at step {checkpoint.step:,}.", flush=True)
    with task.make_env(sticky=run.settings.sticky, record=True) as env:
        for reset_seed, end_seconds in trials:
            steps = [*deque(play_episode(env, policy, reset_seed, end_seconds), length)]
            padding = [steps[-1].to_absorbing_state()] * (
                length - len(steps)
            )  # so both last as long
            data = encode_clip(Transitions.stack(steps + padding), task.clip_format)
            video = renderer.render_video((clip := decode_clip(data)).arrays["render_states"])
            clips.append((data, video, compute_end_fraction(clip)))
    return comparisons.ComparedAgent(run.name, checkpoint.step, clips)
