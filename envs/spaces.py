"""Gymnasium spaces: as JSON, and as the networks see them."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
from gymnasium import Env, Space, spaces

from rlhf.core.arrays import get_array_module, to_array
from rlhf.core.errors import UserError
from rlhf.core.transitions import Array, Transitions

_MAX_VALUE_COUNT = 2**25

MASK_KEY = "action_mask"  # of an info, or of a Dict observation

KeyPath = tuple[str | int, ...]


class OpaqueSpace(Space[Any]):
    """Stands for a part of a Dict or Tuple that has no fixed size, such as text."""

    def __init__(self, name: str) -> None:
        super().__init__(shape=(), dtype=object)
        self.name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpaqueSpace) and other.name == self.name

    def __repr__(self) -> str:
        return self.name


class SpaceAdapter:
    """Converts between an environment's values and the networks'. Each method takes batches too.

    This base class is the identity, for environments whose spaces the networks take as they are.
    """

    image_shape: tuple[int, ...] | None = None  # of images that follow the vector in a flat row
    mask_size = 0  # of an action mask, laid out as for sb3-contrib's MaskablePPO

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        self.observation_space = self.agent_observation_space = observation_space
        self.action_space = self.agent_action_space = action_space
        self.encoded_action_shape = action_space.shape or ()

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.agent_observation_space.shape or ()

    @property
    def vector_size(self) -> int:
        """How many features of a flat observation are not pixels."""
        return self.observation_shape[0] - math.prod(self.image_shape or [0])

    @property
    def action_size(self) -> int:
        return math.prod(self.encoded_action_shape)

    def describe(self) -> dict[str, Any]:
        """Return what must be equal for two tasks to share clips and networks."""
        return {"observation space": self.observation_space, "action space": self.action_space}

    def describe_readings(self) -> dict[str, str]:
        """Return how the networks read each part of the observation and the action, by name."""
        kind = "an image stack" if len(self.observation_shape) > 1 else "a vector"
        return {
            "observation": f"{format_space(self.observation_space)}, as {kind}",
            "action": format_space(self.action_space),
        }

    def restore_statistics(self, env: Env[Any, Any]) -> Env[Any, Any]:
        """Return `env`, with its wrappers' running statistics fixed at the run's."""
        return env

    def sample_action(self, random: np.random.Generator, mask: Array | None = None) -> Array:
        """Return a random action of the agent that `mask` allows, within 1 of 0 if unbounded."""
        space = self.agent_action_space
        if isinstance(space, spaces.Box):
            return random.uniform(space.low.clip(-1), space.high.clip(max=1)).astype(space.dtype)
        counts = get_category_counts(space) or [2] * math.prod(space.shape or ())
        scores = random.random(sum(counts)) + (0 if mask is None else mask)
        return choose_categories(scores, counts).reshape(space.shape or ())

    def encode_observations(self, observations: Any) -> Array:
        return _cast_values(observations, self.observation_space)

    def decode_observations(self, rows: Array) -> Any:
        return rows

    def encode_actions(self, actions: Any) -> Array:
        """Convert the environment's actions to the reward model's."""
        return _cast_values(actions, self.action_space)

    def decode_actions(self, rows: Array) -> Any:
        return rows

    def to_env_actions(self, agent_actions: Array) -> Any:
        return agent_actions[()]

    def to_agent_actions(self, env_actions: Any) -> Array:
        """Invert `to_env_actions`. Values outside the action space are clipped to it."""
        actions, space = _cast_values(env_actions, self.action_space), self.action_space
        return actions.clip(space.low, space.high) if isinstance(space, spaces.Box) else actions

    def encode_transitions(
        self, observations: Any, actions: Any, next_observations: Any, terminated: Any
    ) -> Transitions:
        """Encode the environment's own values. A scalar `terminated` applies to a whole batch."""
        before, after = map(self.encode_observations, (observations, next_observations))
        encoded_actions = self.encode_actions(actions)
        batch_shape = after.shape[: after.ndim - len(self.observation_shape)]
        expected = after.shape, batch_shape + self.encoded_action_shape
        if (before.shape, encoded_actions.shape) != expected:
            raise UserError("The observations and actions differ in their batch shape.")
        flags = np.zeros(batch_shape, dtype=bool) | np.asarray(terminated, dtype=bool)
        return Transitions.create(before, encoded_actions, after, np.asarray(flags))


def get_batch_shape(values: Array, space: Space[Any]) -> tuple[int, ...]:
    """Return the leading axes of `values`, or raise `UserError` if the rest do not fit `space`."""
    shape = space.shape or ()
    batch_shape: tuple[int, ...] = values.shape[: values.ndim - len(shape)]
    if values.shape != batch_shape + shape:
        raise UserError(f"A value of shape {values.shape} does not fit the space {space}.")
    return batch_shape


def list_leaves(space: Space[Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from list_leaves(part, (*path, key))
    else:
        yield path, space


def assemble_value(space: Space[Any], leaves: Mapping[KeyPath, Any], path: KeyPath = ()) -> Any:
    """Nest the values of `leaves` as `space` does. A missing one is None."""
    if isinstance(space, spaces.Dict):
        return {key: assemble_value(part, leaves, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble_value(part, leaves, (*path, n)) for n, part in enumerate(space))
    return leaves.get(path)


def get_leaf(value: Any, path: KeyPath) -> Any:
    for key in path:
        value = value[key]
    return value


def select_row(batch: Any, index: int | slice) -> Any:
    """Return one value of a batch, in which each part of a Dict or Tuple has a leading axis."""
    if isinstance(batch, dict):
        return {key: select_row(part, index) for key, part in batch.items()}
    if isinstance(batch, tuple) and not isinstance(batch[0], str):
        return tuple(select_row(part, index) for part in batch)
    return batch[index]


def conform_value(space: Space[Any], value: Any) -> Any:
    """Return a copy of one value in the shapes of `space`, as `fit_shape` gives them."""
    leaves = {path: get_leaf(value, path) for path, _ in list_leaves(space)}
    for path, leaf in list_leaves(space):
        if not isinstance(leaf, OpaqueSpace):
            array = fit_shape(leaves[path], leaf).copy()
            leaves[path] = array if isinstance(leaf, spaces.Box) else array[()]
    return assemble_value(space, leaves)


def fit_shape(value: Any, leaf: Space[Any]) -> Array:
    """Ignore axes of length 1, and broadcast, as stable-baselines3's buffers do."""
    array, shape = np.asarray(value), leaf.shape or ()
    if array.squeeze().shape == tuple(size for size in shape if size != 1):
        return array.reshape(shape)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise UserError(
            f"A value of shape {array.shape} does not fit the space {format_space(leaf)}."
        ) from None


def get_category_counts(leaf: Space[Any]) -> list[int]:
    """Return the size of each choice of a Discrete or MultiDiscrete, and otherwise nothing."""
    if isinstance(leaf, spaces.MultiDiscrete):
        return [int(size) for size in leaf.nvec.ravel()]
    return [int(leaf.n)] if isinstance(leaf, spaces.Discrete) else []


def choose_categories(scores: Array, counts: list[int]) -> Array:
    """(..., sum(counts)) -> (..., len(counts)): the index of each group's highest score."""
    choices = [scores[..., a:b].argmax(-1) for a, b in pairwise(accumulate(counts, initial=0))]
    return cast(Array, get_array_module(scores).stack(choices, -1))


def format_space(space: Space[Any]) -> str:
    """Unlike `repr`, it gives one line for a Box whose bounds vary."""
    if isinstance(space, spaces.Box):
        low, high = (space.low.min(), space.high.max()) if space.low.size else (0, 0)
        return f"Box({float(low):g}, {float(high):g}, {space.shape}, {space.dtype})"
    return " ".join(repr(space).split())


def serialize_space(
    space: Space[Any], with_dtypes: bool = True, is_part: bool = False
) -> dict[str, Any]:
    """Without `with_dtypes`, discrete spaces lose theirs, as in runs of releases up to 0.9.0."""
    if isinstance(space, spaces.Dict):
        parts = [[key, serialize_space(v, with_dtypes, True)] for key, v in space.items()]
        return {"kind": "Dict", "parts": parts}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [serialize_space(v, with_dtypes, True) for v in space]}
    if isinstance(space, spaces.Box):
        bounds = {"low": _serialize_bound(space.low), "high": _serialize_bound(space.high)}
        return {"kind": "Box", "shape": [*space.shape], "dtype": str(space.dtype), **bounds}
    dtype = {"dtype": str(space.dtype)} if with_dtypes and space.dtype != np.int64 else {}
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start), **dtype}
    if isinstance(space, spaces.MultiDiscrete):
        nvec, start = space.nvec.tolist(), space.start.tolist()
        return {"kind": "MultiDiscrete", "nvec": nvec, "start": start, **dtype}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "shape": [*space.shape]}
    if is_part:
        name = space.name if isinstance(space, OpaqueSpace) else type(space).__name__
        return {"kind": "Opaque", "name": name}
    raise UserError(
        f"A {type(space).__name__} space has no fixed size that a network could take. Wrap the "
        "environment so that it uses Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple."
    )


def deserialize_space(data: dict[str, Any]) -> Space[Any]:
    if np.prod(data.get("shape", []), dtype=float) > _MAX_VALUE_COUNT:
        raise UserError(f"A space may hold at most {_MAX_VALUE_COUNT:,} values.")
    dtype = np.dtype(data.get("dtype", "int64")).type
    match data["kind"]:
        case "Dict":
            return spaces.Dict([(key, deserialize_space(part)) for key, part in data["parts"]])
        case "Tuple":
            return spaces.Tuple(map(deserialize_space, data["parts"]))
        case "Box":
            shape = data["shape"]
            low, high = (np.resize(np.array(data[end], dtype), shape) for end in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype)
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"], dtype=dtype)
        case "Opaque":
            return OpaqueSpace(data["name"])
    return spaces.MultiBinary(data["shape"])


def strip_space(space: Space[Any]) -> Space[Any]:
    """Return `space` with only what runs of every release store of it, for comparisons."""
    return deserialize_space(serialize_space(space, with_dtypes=False))


def have_equal_spaces(first: Any, second: Any) -> bool:
    """Compare the `observation_space` and `action_space` of two environments or adapters."""
    return all(
        strip_space(getattr(first, name)) == strip_space(getattr(second, name))
        for name in ("observation_space", "action_space")
    )


def get_shapes(space: Space[Any]) -> Any:
    """Return what must match for a value to fit. Bounds and dtypes of a Box may differ."""
    if isinstance(space, spaces.Dict):
        return {key: get_shapes(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return [*map(get_shapes, space)]
    return space.shape if isinstance(space, spaces.Box) else space


def describe_spaces(holder: Any) -> str:
    return (
        f"the observation space {format_space(holder.observation_space)} and the action space "
        f"{format_space(holder.action_space)}"
    )


def validate_spaces_match(name: str, holder: Any, task_name: str, adapter: SpaceAdapter) -> None:
    """Raise `UserError` unless `holder` has the task's shapes, and its bounds on actions."""
    shapes, bounds = [], []
    for each in holder, adapter:
        shapes.append(
            [get_shapes(strip_space(x)) for x in (each.observation_space, each.action_space)]
        )
        boxes = [x for _, x in list_leaves(each.action_space) if isinstance(x, spaces.Box)]
        bounds.append(np.concatenate([[], *(np.ravel([box.low, box.high]) for box in boxes)]))
    if shapes[0] != shapes[1] or not np.allclose(bounds[0], bounds[1]):
        raise UserError(
            f"{name} has {describe_spaces(holder)}, and {task_name} has {describe_spaces(adapter)}."
        )


def _cast_values(values: Any, space: Space[Any]) -> Array:
    get_batch_shape(array := to_array(values, space.dtype), space)
    return cast(Array, array)


def _serialize_bound(values: Array) -> list[str]:
    """As text, since JSON has no infinity, and once if all are equal."""
    flat = values.ravel().astype(np.uint8 if values.dtype == bool else values.dtype)
    return [str(value) for value in (flat[:1] if (flat == flat[:1]).all() else flat)]
