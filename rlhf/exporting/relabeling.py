"""Writing a copy of a Minari dataset whose rewards are a run's learned ones."""

import re
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rlhf.config.tasks import restore_task
from rlhf.core.errors import UserError
from rlhf.core.optional import import_optional
from rlhf.core.paths import wrap_path_errors
from rlhf.core.transitions import Array, Transitions
from rlhf.envs.base import Task
from rlhf.envs.dataset.episodes import Dataset, Episode, get_minari_directory
from rlhf.envs.spaces import validate_spaces_match
from rlhf.evaluation.episodes import read_checkpoint
from rlhf.evaluation.rewards import Reward, load_reward
from rlhf.reward.function import compute_terminal_values
from rlhf.reward.preference import compute_absorbing_weight
from rlhf.storage.location import Location

_ID_PATTERN = re.compile(r"([-\w]{2,}/)*[-\w]+-v\d+")
_BATCH_STEPS = 1024
_TERMINAL_EPISODES = 200  # searched for the absorbing states that set the reward's zero
_COPIED_METADATA = "author", "author_email", "algorithm_name", "eval_env_spec", "requirements"


def relabel(
    run: str,
    out: str | Path,
    dataset: Any = None,
    db: Location = None,
    gamma: float = 0.99,
    **components: Any,
) -> Path:
    """Write `dataset`, by default the one that `run` labeled, with the reward of `load_reward`.

    `out` is a new Minari id such as "logs-relabeled-v0", or a path that ends in one. Return its
    directory. A termination also pays its absorbing state's reward, discounted by `gamma`.
    """
    if not 0 < gamma <= 1:
        raise UserError(f"gamma is a discount, above 0 and at most 1, and cannot be {gamma}.")
    path, dataset_id = _resolve_output(out)
    stored, _ = read_checkpoint(run, db)
    task = restore_task(stored.task, stored.task_spec)
    if dataset is None and not (dataset := stored.trusted and task.source and task.source.dataset):
        raise UserError(f"Name the dataset to relabel with the reward of {run!r}, as --dataset.")
    source = Dataset(dataset)
    validate_spaces_match(f"The dataset {source.path}", source, repr(run), task.spaces)
    scorer = _EpisodeScorer(load_reward(run, db, **components), task, source, gamma)
    minari = import_optional("minari")

    def generate_buffers() -> Iterator[Any]:
        for episode in map(source.read_episode, range(source.episode_count)):
            values = episode._replace(rewards=scorer.score_episode(episode))._asdict()
            yield minari.data_collector.EpisodeBuffer(**values | {"infos": episode.infos or None})

    with wrap_path_errors("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".rlhf-") as directory:
            (staged := Path(directory, "dataset")).mkdir()
            original = source.storage
            storage = type(original).new(
                staged / "data",
                original.observation_space,
                original.action_space,
                source.env_spec,
                original.FORMAT,
                jpeg_encoding=False,  # a second lossy encoding would change the observations
            )
            metadata = {k: v for k, v in original.metadata.items() if k in _COPIED_METADATA}
            description = (
                f"{source.metadata['dataset_id']}, with the reward learned for: {stored.goal}"
            )
            metadata |= {"dataset_id": dataset_id, "minari_version": version("minari")}
            storage.update_metadata(metadata | {"description": description})
            storage.update_episodes(generate_buffers())
            staged.rename(path)
    return path


class _EpisodeScorer:
    """The mean absorbing state gets the reward 0, so that returns of any length compare."""

    def __init__(self, reward: Reward, task: Task, dataset: Dataset, gamma: float) -> None:
        self._reward, self._spaces, self._dataset, self._zero = reward, task.spaces, dataset, 0.0
        self._absorbing_weight = compute_absorbing_weight(gamma, task.episode_steps)
        episodes = islice(dataset.iterate_episodes(np.random.default_rng(0)), _TERMINAL_EPISODES)
        if last_steps := [
            dataset.encode_steps(task.spaces, episode, range(episode.step_count)[-1:])
            for episode in episodes
            if episode.terminations[-1]
        ]:
            states = Transitions.concatenate(last_steps).to_absorbing_state()
            self._zero = float(self._score_steps(states).mean())

    def score_episode(self, episode: Episode) -> Array:
        parts = [np.zeros(0)]
        for start in range(0, episode.step_count, _BATCH_STEPS):
            steps = range(episode.step_count)[start : start + _BATCH_STEPS]
            batch = self._dataset.encode_steps(self._spaces, episode, steps)
            values = compute_terminal_values(self._score_steps, batch, self._absorbing_weight)
            parts.append(self._score_steps(batch) + values)
        return np.concatenate(parts)

    def _score_steps(self, steps: Transitions) -> Array:
        return self._reward.score_transitions(steps)[0] - self._zero


def _resolve_output(out: str | Path) -> tuple[Path, str]:
    """Return the new dataset's directory and id."""
    is_id = isinstance(out, str) and _ID_PATTERN.fullmatch(out)
    path = get_minari_directory() / out if is_id else Path(out).absolute()
    if not _ID_PATTERN.fullmatch(path.name):
        raise UserError(
            f"A Minari id ends in a version, as logs-v0 does, and {str(out)!r} does not."
        )
    with wrap_path_errors("write", path):
        if path.exists() or path.is_symlink():
            raise UserError(f"{path} exists. Name another dataset, or delete that one.")
    return path, str(out) if is_id else path.name
