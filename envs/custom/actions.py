"""Any action space as one that the algorithms can drive."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlhf.core.arrays import convert_constant, to_array
from rlhf.core.errors import UserError
from rlhf.core.task_spec import Encoding
from rlhf.core.transitions import Array
from rlhf.envs.custom.codec import format_key
from rlhf.envs.custom.readings import compute_affine_map
from rlhf.envs.spaces import (
    OpaqueSpace,
    assemble_value,
    choose_categories,
    get_batch_shape,
    get_category_counts,
    get_leaf,
    list_leaves,
)

_UNBOUNDED = 1e6  # stable-baselines3 requires a finite bound
_MAX_FLOAT_BOUND, _MAX_INTEGER_BOUND = 1e30, 2**31 - 2  # greater ones stand for infinity


class ActionMapping:
    """The agent's actions are flat, and count from 0, or lie in [-1, 1] where they are bounded.

    In a space with both kinds of parts, the agent gives a continuous score to each discrete choice.
    `rescales` is that of `Encoding`.
    """

    def __init__(self, space: Space[Any], rescales: bool) -> None:
        self._space, self._leaves = space, dict(list_leaves(space))
        leaves = self._leaves.values()
        if opaque := next((leaf for leaf in leaves if isinstance(leaf, OpaqueSpace)), None):
            raise UserError(
                f"The agent cannot drive a {opaque} action space. Wrap the environment so that "
                "its actions are made of Box, Discrete, MultiDiscrete and MultiBinary."
            )
        self._boxes = {
            path: _compute_box_map(leaf, rescales)
            for path, leaf in self._leaves.items()
            if isinstance(leaf, spaces.Box)
        }
        self._counts = {
            path: get_category_counts(leaf) or [2] * math.prod(leaf.shape or ())
            for path, leaf in self._leaves.items()
            if path not in self._boxes
        }
        self.agent_space = self._make_agent_space()
        self.mask_size = 0 if self._boxes else sum(map(sum, self._counts.values()))
        self.is_bounded = all((abs(bounds) == 1).all() for *_, bounds in self._boxes.values())

    def to_env_actions(self, agent_actions: Array) -> Any:
        """Convert one action or a batch. The result shares no memory with the argument."""
        batch_shape = get_batch_shape(agent_actions, self.agent_space)
        rows, start, values = agent_actions.reshape(*batch_shape, -1), 0, {}
        for path, leaf in self._leaves.items():
            shape, counts = leaf.shape or (), self._counts.get(path)
            width = sum(counts) if counts and self._boxes else math.prod(shape)
            part, start = rows[..., start : start + width], start + width
            if isinstance(leaf, spaces.Box):
                constants = *self._boxes[path][:2], leaf.low, leaf.high
                offset, scale, low, high = (convert_constant(each, part) for each in constants)
                part = (offset + scale * part).reshape(batch_shape + shape)
                is_integer = not np.issubdtype(leaf.dtype, np.floating)
                part = (part.round() if is_integer else part).clip(low, high)
            else:
                part = choose_categories(part, counts) if counts and self._boxes else part
                first_value = convert_constant(getattr(leaf, "start", 0), part)
                part = part.reshape(batch_shape + shape) + first_value
            values[path] = to_array(part, leaf.dtype)[()]
        return assemble_value(self._space, values)

    def to_agent_actions(self, env_actions: Any) -> Array:
        """Invert `to_env_actions`. Values outside the action space are clipped to it."""
        parts = []
        for path, leaf in self._leaves.items():
            values = np.asarray(get_leaf(env_actions, path))
            batch_shape = get_batch_shape(values, leaf)
            if path in self._boxes:
                offset, scale, bounds = self._boxes[path]
                centered = values.reshape(*batch_shape, -1) - offset
                parts.append((centered / np.where(scale, scale, 1)).clip(*bounds))
                continue
            choices = (values - getattr(leaf, "start", 0)).reshape(*batch_shape, -1)
            for index, count in enumerate(self._counts[path]):
                choice = choices[..., index : index + 1].clip(0, count - 1)
                parts.append(2 * (choice == np.arange(count)) - 1 if self._boxes else choice)
        actions = np.concatenate(parts, axis=-1).astype(self.agent_space.dtype)
        return actions.reshape(batch_shape + (self.agent_space.shape or ()))

    def get_reward_encoding(self) -> Encoding:
        """Return the scales at which the reward model reads actions of extreme magnitude."""
        offsets, scales = {}, {}
        for path, (center, half_range, _) in self._boxes.items():
            offset, scale = compute_affine_map(center, half_range)
            if offset.any() or (scale != 1).any():
                key = format_key(path)
                offsets[key], scales[key] = offset.tolist(), scale.tolist()
        return Encoding(offsets=offsets, scales=scales)

    def _make_agent_space(self) -> Space[Any]:
        if self._boxes:
            parts = [
                self._boxes[path][2]
                if path in self._boxes
                else np.tile([[-1], [1]], sum(self._counts[path]))
                for path in self._leaves
            ]
            low, high = np.concatenate(parts, axis=1, dtype=np.float32)
            return spaces.Box(low, high)
        counts = [count for part in self._counts.values() for count in part]
        if isinstance(self._space, spaces.Discrete):
            return spaces.Discrete(counts[0])
        if isinstance(self._space, spaces.MultiBinary):
            return spaces.MultiBinary(len(counts))
        return spaces.MultiDiscrete(counts)


def needs_rescaling(space: Space[Any]) -> bool:
    """Return whether `rescales` makes any difference to `space`."""
    boxes = [leaf for _, leaf in list_leaves(space) if isinstance(leaf, spaces.Box)]
    return bool(ActionMapping(space, True).get_reward_encoding().scales) or any(
        (_compute_box_map(box, True)[2] != _compute_box_map(box, False)[2]).any() for box in boxes
    )


def _compute_box_map(box: spaces.Box, rescales: bool) -> tuple[Array, Array, Array]:
    """Return each element's offset and scale, and the (2, elements) bounds of the agent's action.

    An unbounded element has scale 1. It starts at 0, or 1 inside its only bound.
    """
    low, high = (end.ravel().astype(float) for end in (box.low, box.high))
    if rescales:
        limit = _MAX_FLOAT_BOUND if np.issubdtype(box.dtype, np.floating) else _MAX_INTEGER_BOUND
        has_low, has_high = low > -limit, high < limit
    else:
        has_low = has_high = high / 2 - low / 2 < _UNBOUNDED / 2
    low = np.where(has_low, low, np.where(has_high, high - 2, -1))
    high = np.where(has_high, high, low + 2)
    bounds = np.stack([np.where(has_low, -1, -_UNBOUNDED), np.where(has_high, 1, _UNBOUNDED)])
    return (high + low) / 2, (high - low) / 2, bounds
