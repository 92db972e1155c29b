"""The returns that a report compares, measured on the episodes that `rlhf eval` plays."""

from contextlib import suppress

from rlhf.config.tasks import load_task
from rlhf.core.errors import UserError
from rlhf.envs.base import TaskEnv
from rlhf.storage.database import Database
from rlhf.storage.repositories import checkpoints
from rlhf.storage.repositories.runs import Run

EPISODES = 10


def get_true_return(db: Database, run: Run) -> float | None:
    """Return the latest checkpoint's mean true return, or None without a reward or an agent.

    The first call measures it, and caches it with the checkpoint. Raises `UserError` if the
    checkpoint or the task cannot be loaded.
    """
    if not run.has_agent:
        return None
    with db.read() as tx:
        entry = checkpoints.list_checkpoints(tx, run.id)[-1]
        if (cached_return := checkpoints.get_true_return(tx, entry)) is not None:
            return cached_return
        _, checkpoint = checkpoints.resolve_checkpoint(tx, run.name)
    # Deferred, so that a report on cached returns does not import torch.
    from rlhf.evaluation.episodes import measure_return

    if (mean_return := measure_return(run, load_task(run), checkpoint, EPISODES)) is None:
        return None
    with suppress(UserError), db.write(run.id) as tx:  # the database may be read-only
        checkpoints.set_true_return(tx, entry, mean_return)
    return mean_return


def measure_random_returns(env: TaskEnv) -> list[float]:
    """Return the returns of `EPISODES` episodes of uniformly random actions, and close `env`."""
    returns = []
    with env:
        env.action_space.seed(0)
        for seed in range(EPISODES):
            env.reset(seed=seed)
            returns.append(0.0)
            for _ in range(env.task.episode_steps):
                _, reward, terminated, truncated, _ = env.step(env.sample_action())
                returns[-1] += float(reward)
                if terminated or truncated:
                    break
    return returns
