"""Labeling a million recorded steps, and demonstrations where exploration is the obstacle."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
import sqlalchemy as sa
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import rlhf
from benchmarks.results import DATABASE_DIRECTORY
from rlhf.envs.dataset.episodes import Dataset
from rlhf.envs.mujoco.vector_env import MujocoVectorEnv
from rlhf.envs.registry import TASKS
from rlhf.storage import schema
from rlhf.storage.database import Database

_EPISODE_STEPS, _BATCH_EPISODES = 1000, 100


def save_dataset(name: str, env_id: str, episodes: Iterator[EpisodeBuffer]) -> Path:
    """Return the dataset's path. `episodes` is consumed only if it does not exist yet."""
    if not (path := DATABASE_DIRECTORY / name).exists():
        (staged := path.with_suffix(".partial")).mkdir(parents=True)
        storage = MinariStorage.new(staged / "data", env_spec=gym.spec(env_id))
        storage.update_metadata({"dataset_id": name, "minari_version": version("minari")})
        storage.update_episodes(episodes)
        staged.rename(path)
    return path


def record_cheetah(name: str, episode_count: int, seed: int) -> Path:
    """HalfCheetah-v5 under its own reward, with a random periodic gait in each episode."""

    def generate_episodes() -> Iterator[EpisodeBuffer]:
        random, shape = np.random.default_rng(seed), (_BATCH_EPISODES, 6)
        env = MujocoVectorEnv(TASKS["cheetah"], _BATCH_EPISODES, 10**9)
        flags = np.zeros(_EPISODE_STEPS, bool), np.arange(1, _EPISODE_STEPS + 1) == _EPISODE_STEPS
        for _ in range(episode_count // _BATCH_EPISODES):
            phases = np.arange(_EPISODE_STEPS)[:, None, None] * random.uniform(
                0.4, 1.6, (shape[0], 1)
            )
            waves = random.uniform(0, 1, shape) * np.sin(phases + random.uniform(0, 7, shape))
            actions = np.float32(waves + random.normal(0, 0.1, waves.shape)).clip(-1, 1)
            first = env.reset(seed=int(random.integers(2**31)))[0]
            rest, speeds = zip(*(env.step(row)[:2] for row in actions), strict=True)
            rewards = np.stack(speeds) - 0.1 * (actions**2).sum(-1)
            columns = np.float64([first, *rest]), actions, rewards
            for index in range(_BATCH_EPISODES):
                yield EpisodeBuffer(None, None, None, *(x[:, index] for x in columns), *flags)

    return save_dataset(name, "HalfCheetah-v5", generate_episodes())


def measure_ranking(db: Path, seed: int) -> dict[str, Any]:
    """Return Spearman's correlation with held-out episodes' returns, after 200 oracle labels."""
    path, held_out = record_cheetah("cheetah-v0", 1000, 0), record_cheetah("held-out-v0", 100, 1)
    arguments = [path, "--rater=oracle", "--labels=200", f"--seed={seed}", "--name=run"]
    usage = _watch_labeling(db, arguments, lambda: False)
    reward, dataset, returns = rlhf.load_reward("run", db), Dataset(held_out), []
    for episode in map(dataset.read_episode, range(dataset.episode_count)):
        rewards = reward(episode.observations[:-1], episode.actions, episode.observations[1:])
        returns.append((rewards.sum(), episode.rewards.sum()))
    return {"rank_correlation": np.corrcoef(np.argsort(np.argsort(returns, 0), 0).T)[0, 1], **usage}


def measure_first_pair(db: Path, seed: int) -> dict[str, Any]:
    """Return the time and memory, over all processes, until a person has two videos to compare."""
    path = record_cheetah("cheetah-v0", 1000, 0)
    query = sa.select(sa.func.count(schema.clips.c.video_id))
    with Database(db, create=True) as database:

        def has_pair() -> bool:
            with database.read() as tx:
                return (tx.scalar(query) or 0) >= 2

        return _watch_labeling(db, [path, "--no-browser", f"--seed={seed}"], has_pair)


def _watch_labeling(db: Path, arguments: list[Any], is_done: Any) -> dict[str, float]:
    start_time, peak_bytes, cpu_seconds = time.monotonic(), 0, {}
    command = [sys.executable, "-m", "rlhf", "label", f"--db={db}", *arguments]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not is_done():
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
                cpu_seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            time.sleep(0.25)
        seconds = time.monotonic() - start_time
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        if process.returncode is None:
            process.terminate()
    usage = {"seconds": seconds, "cpu_seconds": sum(cpu_seconds.values())}
    return usage | {"peak_megabytes": peak_bytes / 1e6}


def teach_mountain_car(db: Path, start: str, seed: int, labels: int, steps: int) -> dict[str, Any]:
    """A random policy never reaches the flag, and scores -200."""

    def generate_episodes() -> Iterator[EpisodeBuffer]:
        env, random = gym.make("MountainCar-v0"), np.random.default_rng(0)
        for episode_seed in range(20):
            observations, rows = [env.reset(seed=episode_seed)[0]], []
            while not (rows and any(rows[-1][2:])):
                action = 2 * int(observations[-1][1] > 0)
                action = int(random.integers(3)) if random.random() < 0.1 else action
                observation, *outcome, _ = env.step(action)
                observations.append(observation)
                rows.append((action, *outcome))
            columns = map(np.array, zip(*rows, strict=True))
            yield EpisodeBuffer(None, episode_seed, None, np.stack(observations), *columns)

    path = save_dataset("mountain-car-v0", "MountainCar-v0", generate_episodes())
    options = {"labels": labels, "steps": steps, "seed": seed, "threads": 1, "rater": "oracle"}
    demonstrations = path if start == "demonstrations" else None
    run = rlhf.train("MountainCar-v0", db=db, demonstrations=demonstrations, **options)
    return {"return": rlhf.evaluate(run.name, db)["true_return"]}
