"""Reading a Minari dataset, one episode at a time."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from rlhf.core.errors import UserError
from rlhf.core.optional import import_optional
from rlhf.core.paths import format_path, wrap_path_errors
from rlhf.core.transitions import Array, Transitions
from rlhf.envs.spaces import (
    OpaqueSpace,
    SpaceAdapter,
    assemble_value,
    deserialize_space,
    get_leaf,
    list_leaves,
    select_row,
    serialize_space,
)

_METADATA = Path("data", "metadata.json")


class Episode(NamedTuple):
    """`observations` have one row more than the others. Each part of a Dict has its own rows."""

    id: int
    observations: Any
    actions: Any
    rewards: Array
    terminations: Array
    truncations: Array
    infos: dict[str, Any]
    seed: int | None  # this and the next are those of its reset
    options: dict[str, Any] | None

    @property
    def step_count(self) -> int:
        return len(self.terminations)


class Dataset:
    """Opening one runs none of the code that its metadata names."""

    def __init__(self, reference: Any) -> None:
        minari, self.path = import_optional("minari"), locate_dataset(reference)
        with self._wrap_read_errors():
            storage_class = minari.dataset.minari_storage.MinariStorage
            self.metadata = storage_class.read_raw_metadata(self.path / "data")
            if not self.metadata.keys() >= {"observation_space", "action_space"}:
                raise ValueError("its metadata lacks observation_space or action_space")
            dataset = minari.MinariDataset(self.path / "data")
        self.storage, self.env_spec = dataset.storage, dataset.env_spec
        self.episode_count, self.step_count = dataset.total_episodes, dataset.total_steps
        self.observation_space, self.action_space = (
            deserialize_space(serialize_space(space))
            for space in (dataset.observation_space, dataset.action_space)
        )
        if not self.step_count:
            raise UserError(f"The dataset {self.path} has no steps.")
        self.read_episode(self.episode_count - 1)  # a truncated file fails here

    def read_episode(self, index: int) -> Episode:
        with self._wrap_read_errors(f"episode {index}: "):
            [data] = self.storage.get_episodes([index])
            [metadata] = self.storage.get_episode_metadata([index])
            count = len(data["terminations"])
            rewards, terminations, truncations = (
                _conform_array(data[name], name, (count,))
                for name in ("rewards", "terminations", "truncations")
            )
            return Episode(
                index,
                _conform_rows(
                    data["observations"], "observations", self.observation_space, count + 1
                ),
                _conform_rows(data["actions"], "actions", self.action_space, count),
                np.nan_to_num(rewards.astype(np.float32)),  # a log may have none
                terminations.astype(bool),
                truncations.astype(bool),
                data["infos"] or {},
                metadata.get("seed"),
                metadata.get("options"),
            )

    def iterate_episodes(self, random: np.random.Generator) -> Iterator[Episode]:
        """Yield each episode that has steps once, in random order."""
        episodes = map(self.read_episode, random.permutation(self.episode_count).tolist())
        return (episode for episode in episodes if episode.step_count)

    def encode_steps(self, spaces: SpaceAdapter, episode: Episode, steps: range) -> Transitions:
        """Return (steps,) transitions. The last one is truncated, unless it is terminal."""
        rows = slice(steps.start, steps.stop)
        with self._wrap_read_errors(f"episode {episode.id}: "):
            sequence = select_row(episode.observations, slice(steps.start, steps.stop + 1))
            observations = spaces.encode_observations(sequence)
            actions = spaces.encode_actions(select_row(episode.actions, rows))
            if not (np.isfinite(observations).all() and np.isfinite(actions).all()):
                raise ValueError("an observation or an action is NaN or infinite")
        terminated = np.zeros(len(steps), dtype=bool)
        terminated[-1] = steps.stop == episode.step_count and episode.terminations[-1]
        return Transitions.create(
            observations[:-1], actions, observations[1:], terminated
        ).replace_arrays(
            truncated=(np.array(steps) == steps[-1]) & ~terminated,
            true_rewards=episode.rewards[rows],
        )

    @contextmanager
    def _wrap_read_errors(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each storage format raises its own
            cause = " ".join(str(error).split()).rstrip(".") or repr(error)
            raise UserError(f"Cannot read the dataset {self.path}: {prefix}{cause}.") from None


def _conform_rows(values: Any, name: str, space: Space[Any], row_count: int) -> Any:
    """Return `values` with each part of `space` as (row_count, *its shape)."""
    leaves = {}
    for path, leaf in list_leaves(space):
        rows, shape = get_leaf(values, path), (row_count, *(leaf.shape or ()))
        leaves[path] = rows if isinstance(leaf, OpaqueSpace) else _conform_array(rows, name, shape)
    return assemble_value(space, leaves)


def _conform_array(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    """Minari checks no shape when it writes, and logs often add or drop axes of length 1."""
    array = np.asarray(values)
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        hint = ". n steps have n + 1 observations" * (name == "observations")
        raise ValueError(f"its {name} have shape {array.shape}, and need {shape}{hint}")
    return array.reshape(shape)


def locate_dataset(reference: Any) -> Path:
    """Return the directory of a dataset's path, its Minari id, or a `MinariDataset`."""
    if not isinstance(reference, str | os.PathLike):
        if not isinstance(reference, import_optional("minari").MinariDataset):
            raise UserError(
                f"A dataset is a path or a Minari id, not a {type(reference).__name__}."
            )
        if reference.total_episodes != reference.storage.total_episodes:
            raise UserError("A run reads a whole dataset. Save the filtered episodes as a new one.")
        reference = reference.storage.data_path
    with wrap_path_errors("read", reference):
        path = Path(reference).expanduser().resolve()
        path = path.parent if path.name == "data" and not (path / _METADATA).exists() else path
        if not (path / _METADATA).exists():
            path = get_minari_directory() / reference
        if not (path / _METADATA).exists():
            raise UserError(
                f"There is no Minari dataset {format_path(reference)}. Give a directory that "
                f"holds {_METADATA}, or an id from `minari list local`."
            )
    return path


def get_minari_directory() -> Path:
    """Return where Minari looks for datasets by id."""
    return Path(import_optional("minari.storage").get_dataset_path()).resolve()


def compute_dataset_digest(reference: Any) -> bytes:
    """Hash the metadata and the size of the data, since reading all of that could take minutes."""
    path = locate_dataset(reference)
    size = sum(file.stat().st_size for file in (path / "data").rglob("*") if file.is_file())
    return hashlib.sha256((path / _METADATA).read_bytes() + str(size).encode()).digest()
