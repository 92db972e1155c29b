"""Loading a run's policy, and playing episodes with it."""

import copy
from collections.abc import Iterator
from statistics import fmean
from typing import TypedDict

import numpy as np
import torch

from rlhf.agent.policy import Policy
from rlhf.agent.registry import make_agent
from rlhf.config.tasks import TaskReference, load_task, restore_task
from rlhf.core.clip_format import encode_clip
from rlhf.core.errors import UserError
from rlhf.core.limits import MAX_EPISODES, MAX_EVALUATION_SEED, validate_integer
from rlhf.core.transitions import Transitions
from rlhf.envs.base import Task, TaskEnv
from rlhf.networks.devices import configure_torch
from rlhf.networks.serialization import load_parts
from rlhf.storage.database import Database
from rlhf.storage.location import Location
from rlhf.storage.repositories import checkpoints
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.storage.repositories.runs import Run

_RESULT_SECONDS = 10


class Score(TypedDict):
    true_return: float
    episodes: int
    step: int  # of the checkpoint that was scored


def load_policy(run: str, db: Location = None) -> Policy:
    """Return the policy of RUN or RUN@STEP, on the CPU. None of the task's code is loaded.

    `predict` takes observations as `make_env` gives them. It uses only standard torch operators.
    """
    stored, checkpoint = read_checkpoint(run, db)
    return restore_policy(
        stored, restore_task(stored.task, stored.task_spec), checkpoint
    ).make_portable()


def evaluate(
    run: str,
    db: Location = None,
    episodes: int = 10,
    seed: int = 0,
    sticky: float | None = None,
    task: TaskReference | None = None,
) -> Score:
    """Return the mean true return of RUN or RUN@STEP, over new episodes of `make_env`.

    `sticky` defaults to the run's own. `task` names an imported or unimportable task again.
    """
    validate_integer("episodes", episodes, 1, MAX_EPISODES)
    validate_integer("seed", seed, 0, MAX_EVALUATION_SEED)
    stored, checkpoint = read_checkpoint(run, db)
    true_return = measure_return(
        stored, load_task(stored, task), checkpoint, episodes, seed, sticky
    )
    if true_return is None:
        raise UserError("This task has no reward to score by. Judge it with `rlhf compare`.")
    return {"true_return": true_return, "episodes": episodes, "step": checkpoint.step}


def measure_return(
    run: Run,
    task: Task,
    checkpoint: Checkpoint,
    episode_count: int,
    seed: int = 0,
    sticky: float | None = None,
) -> float | None:
    """Return the mean true return, or None if the task has no reward."""
    with task.make_env(sticky=run.settings.sticky if sticky is None else sticky) as env:
        policy = restore_policy(run, task, checkpoint)
        episodes = (
            play_episode(env, policy, derive_reset_seed(seed, n)) for n in range(episode_count)
        )
        mean = fmean(sum(float(step.true_rewards) for step in steps) for steps in episodes)
    return mean if env.has_reward else None


def read_checkpoint(reference: str, db: Location) -> tuple[Run, Checkpoint]:
    with Database(db) as database, database.read() as tx:
        return checkpoints.resolve_checkpoint(tx, reference)


def restore_policy(run: Run, task: Task, checkpoint: Checkpoint) -> Policy:
    policy = make_agent(task, run.settings, trainable=False).policy
    load_parts(
        {"policy": policy, "policy_optimiser": [*policy.parameters()]},
        checkpoint.weights,
        checkpoint.step,
    )
    return policy


def derive_reset_seed(seed: int, episode_index: int) -> int:
    """Return the reset seed, below 2**32, of an episode of the evaluation with this `seed`.

    Seed 0 gives 0, 1, 2, ..., on which stored scores depend. Others start at a hashed offset.
    """
    offset = int(np.random.SeedSequence(seed).generate_state(1)[0]) if seed else 0
    return (offset + episode_index) % 2**32


def play_episode(
    env: TaskEnv, policy: Policy, seed: int = 0, seconds: float = np.inf
) -> Iterator[Transitions]:
    """Yield one step at a time, since a whole game would not fit in memory."""
    observation, _ = env.reset(seed=seed)
    with configure_torch(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        for _ in range(env.task.count_steps(seconds)):
            action, _ = policy.predict(observation, action_masks=env.get_action_mask())
            previous = copy.deepcopy(observation)  # an environment may reuse its array
            observation, reward, terminated, truncated, _ = env.step(copy.deepcopy(action))
            step = env.task.spaces.encode_transitions(previous, action, observation, terminated)
            yield step.replace_arrays(
                true_rewards=np.array(reward), render_states=env.get_render_state()
            )
            if terminated or truncated:
                return


def record_episode(task: Task, policy: Policy, sticky: float) -> bytes:
    """Return the start of an episode as a clip, for the rater's result page."""
    with task.make_env(sticky=sticky, record=True) as env:
        steps = [*play_episode(env, policy, seconds=_RESULT_SECONDS)]
    return encode_clip(Transitions.stack(steps), task.clip_format)
