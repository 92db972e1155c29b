"""A user's spaces in the flat form that the networks take."""

from typing import Any

import numpy as np
from gymnasium import Env, Space, spaces

from rlhf.core.task_spec import Encoding
from rlhf.core.transitions import Array
from rlhf.envs.custom.actions import ActionMapping
from rlhf.envs.custom.codec import Codec, Leaf
from rlhf.envs.custom.readings import format_name
from rlhf.envs.custom.wrapper_statistics import FreezeStatistics
from rlhf.envs.spaces import SpaceAdapter, format_space, strip_space


class FlatSpaceAdapter(SpaceAdapter):
    """Observations are flat rows, and the agent's actions are those of an `ActionMapping`."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        image_side: int,
        encoding: Encoding,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.encoding = encoding
        self.observation_codec = Codec(observation_space, image_side, encoding)
        self.actions = ActionMapping(action_space, encoding.rescales_actions)
        action_encoding = (
            self.actions.get_reward_encoding() if encoding.rescales_actions else Encoding()
        )
        self._action_codec = Codec(action_space, 0, action_encoding)
        self.image_shape = self.observation_codec.image_shape
        self.encoded_action_shape = (self._action_codec.width,)
        self.agent_observation_space = spaces.Box(-np.inf, np.inf, (self.observation_codec.width,))
        self.agent_action_space = self.actions.agent_space
        self.mask_size = self.actions.mask_size if encoding.has_action_masks else 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Rebuild it, so that a policy that any release saved with `policy.save` loads."""
        both_spaces = state["observation_space"], state["action_space"]
        image_side, encoding = state["observation_codec"]._side, state.get("encoding", Encoding())
        FlatSpaceAdapter.__init__(self, *both_spaces, image_side, encoding)

    @property
    def is_continuous_control(self) -> bool:
        """Whether it has vector observations, and bounded continuous actions."""
        is_continuous = isinstance(self.agent_action_space, spaces.Box)
        return is_continuous and self.actions.is_bounded and not self.image_shape

    def describe(self) -> dict[str, Any]:
        leaves = self.observation_codec.leaves
        return {
            "observation space": strip_space(self.observation_space),
            "action space": strip_space(self.action_space),
            "order of keys": [leaf.path for leaf in leaves],
            "image size": self.image_shape,
            "reading of observations": [leaf.reading for leaf in leaves],
        }

    def describe_readings(self) -> dict[str, str]:
        lines = {
            format_name(leaf.key): f"{format_space(leaf.space)}, {self._describe_leaf(leaf)}"
            for leaf in self.observation_codec.all_leaves
        }
        if count := sum(map(bool, self.encoding.wrapper_statistics)):
            lines["wrappers"] = f"{count} with running statistics, fixed after a random rollout"
        lines["action"] = format_space(self.action_space)
        if isinstance(self.agent_action_space, spaces.Box):
            is_bounded = self.actions.is_bounded
            lines["action"] += ", from [-1, 1]" if is_bounded else ", unscaled where unbounded"
        lines["action"] += ", with action masks" if self.mask_size else ""
        return lines

    def restore_statistics(self, env: Env[Any, Any]) -> Env[Any, Any]:
        statistics = self.encoding.wrapper_statistics
        return FreezeStatistics(env, statistics) if statistics else env

    def encode_observations(self, observations: Any) -> Array:
        return self.observation_codec.encode(observations)

    def decode_observations(self, rows: Array) -> Any:
        return self.observation_codec.decode(rows)

    def encode_actions(self, actions: Any) -> Array:
        return self._action_codec.encode(actions)

    def decode_actions(self, rows: Array) -> Any:
        return self._action_codec.decode(rows)

    def to_env_actions(self, agent_actions: Array) -> Any:
        return self.actions.to_env_actions(agent_actions)

    def to_agent_actions(self, env_actions: Any) -> Array:
        return self.actions.to_agent_actions(env_actions)

    def _describe_leaf(self, leaf: Leaf) -> str:
        side = self.image_shape and self.image_shape[-1]
        description = {
            "vector": f"as a vector of {leaf.width:,}",
            "image": f"as an image, resized to {side} x {side}",
            "one-hot": f"as {leaf.width:,} one-hot features",
            "words": "as counts of its words",
            "ignore": "ignored",
        }[leaf.reading]
        return description + (", rescaled" if leaf.is_scaled else "")
