"""A prior reward that balances the pole, and lacks the term for where the cart should be."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import rlhf
from rlhf.envs.registry import TASKS

_TASK, _TARGET_POSITION, _STEPS = "pendulum", 0.5, 40_000


def compute_prior_rewards(observations: Any, actions: Any, next_observations: Any) -> Any:
    """The preset's own script."""
    return -(next_observations[:, 1] ** 2)


def compute_full_reward(state: Any, rates: Any) -> Any:
    return -(state.qpos[..., 1] ** 2) - 0.5 * abs(state.qpos[..., 0] - _TARGET_POSITION)


def train_and_score(db: Path, reward: str, seed: int) -> dict[str, Any]:
    """Train on the "prior", the "full" reward, or 30 labels: "corrected", or from "scratch"."""
    options: dict[str, Any] = {"reward": "true"}
    if reward in ("corrected", "scratch"):
        options = {"rater": "oracle", "labels": 30}
        options["prior_reward"] = compute_prior_rewards if reward == "corrected" else None
    full_task = {_TASK: replace(TASKS[_TASK], script=compute_full_reward)}
    with patch.dict(TASKS, {} if reward == "prior" else full_task):
        run = rlhf.train(_TASK, db=db, steps=_STEPS, seed=seed, threads=1, **options)
    with patch.dict(TASKS, full_task):
        return {"return": rlhf.evaluate(run.name, db, episodes=3)["true_return"]}
