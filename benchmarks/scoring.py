"""Per-episode returns of a trained policy and of a random policy."""

from pathlib import Path

import rlhf
from rlhf.config.tasks import load_task
from rlhf.evaluation.episodes import play_episode, read_checkpoint, restore_policy
from rlhf.experiments import scores


def measure_agent_returns(db: Path, sticky: float = 0) -> list[float]:
    """Return the true return of each episode that `rlhf eval run` plays."""
    run, checkpoint = read_checkpoint("run", db)
    task = load_task(run)
    policy = restore_policy(run, task, checkpoint)
    with task.make_env(sticky=sticky) as env:
        episodes = (play_episode(env, policy, seed) for seed in range(scores.EPISODES))
        returns = [sum(float(step.true_rewards) for step in steps) for steps in episodes]
    return [round(value, 2) for value in returns]


def measure_random_returns(task: str) -> list[float]:
    return [round(value, 2) for value in scores.measure_random_returns(rlhf.make_env(task))]
