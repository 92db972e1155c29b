"""Changing the style of a Walker2d-v5 agent from stock stable-baselines3: an upright torso."""

from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.save_util import load_from_pkl
from stable_baselines3.common.vec_env import VecNormalize

import rlhf
from benchmarks.results import DATABASE_DIRECTORY

_TASK, _PITCH, _SPEED = "Walker2d-v5", 1, 8
_STOCK_SEED, _LEAN_COST, _EPISODES = 100, 4, 5


def rate_upright(left: rlhf.RatedClip, right: rlhf.RatedClip) -> str:
    """A synthetic rater who wants the task's own reward, and dislikes leaning."""
    scores = [
        clip.rewards.sum() - _LEAN_COST * abs(clip.observations[:, _PITCH]).sum()
        for clip in (left, right)
    ]
    return "left" if scores[0] > scores[1] else "right"


def train_stock_agent(step_count: int) -> tuple[Path, Path]:
    """Return the paths of the model and its statistics, which are trained once."""
    path = DATABASE_DIRECTORY / f"walker-{step_count}.zip"
    if not path.exists():
        env = VecNormalize(make_vec_env(_TASK, 16, _STOCK_SEED))
        options = {"n_steps": 256, "batch_size": 512, "learning_rate": 1e-3, "seed": _STOCK_SEED}
        model = PPO("MlpPolicy", env, policy_kwargs={"log_std_init": -0.7}, **options)
        model.learn(step_count)
        env.save(str(path.with_suffix(".pkl")))
        model.save(path)
    return path, path.with_suffix(".pkl")


def measure_gait(policy: Any, normalize: Any = np.asarray) -> dict[str, float]:
    """Return the mean speed in m/s, lean in radians, and episode length."""
    env, observations = rlhf.make_env(_TASK), []
    for seed in range(_EPISODES):
        observation, done = env.reset(seed=seed)[0], False
        while not done:
            action, _ = policy.predict(normalize(observation), deterministic=True)
            observation, _, terminated, truncated, _ = env.step(action)
            observations.append(observation)
            done = terminated or truncated
    speeds, pitches = np.transpose(observations)[[_SPEED, _PITCH]]
    return {"speed": speeds.mean(), "lean": abs(pitches).mean(), "length": len(speeds) / _EPISODES}


def teach_style(db: Path, start: str, seed: int, steps: int, stock_steps: int) -> dict[str, Any]:
    """`start` is "stock" for the agent as it is, "copied", "distilled" into SAC, or "scratch"."""
    model_path, statistics_path = train_stock_agent(stock_steps)
    if start == "stock":
        return measure_gait(PPO.load(model_path), load_from_pkl(statistics_path).normalize_obs)
    options: dict[str, Any] = {"algo": "sac" if start == "distilled" else "ppo"}
    if start != "scratch":
        options |= {"initial_policy": model_path, "vec_normalize": statistics_path}
    run = rlhf.train(
        _TASK, db=db, rater=rate_upright, labels=50, steps=steps, seed=seed, threads=1, **options
    )
    return measure_gait(rlhf.load_policy(run.name, db))
