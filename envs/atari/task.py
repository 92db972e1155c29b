"""The task class of Atari presets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlhf.core.settings import Settings
from rlhf.core.transitions import Array
from rlhf.envs.atari.view import View
from rlhf.envs.base import Task

FRAME_STACK = 4
MAX_NOOPS = 30  # frames without an action, which vary the start of a game


@dataclass(frozen=True, kw_only=True)
class AtariTask(Task):
    package = "rlhf.envs.atari"
    clip_format = "screens"
    reward_network = "cnn"
    has_sticky_actions = True

    step_seconds: float = 1 / 60
    action_repeat: int = 4
    episode_seconds: float = 1800
    view: View
    has_small_sprites: bool = False  # such as a ball or shots, which the renderer enlarges
    death_penalty: float = 0.5
    script: Callable[[Array], float] | None = None  # of the console's RAM, in place of points

    @property
    def family(self) -> str:
        return "atari"

    @property
    def has_images(self) -> bool:
        return True

    @property
    def has_unit_rewards(self) -> bool:
        return not self.script

    def count_recorded_envs(self, settings: Settings) -> int:
        # The baseline shows no clips, so all but one of its games can take the faster path.
        return super().count_recorded_envs(settings) if settings.reward == "learned" else 1

    def compute_true_reward(self, points: Array, died: Array) -> Array:
        """Return the clipped points, less `death_penalty`, since a death ends no episode."""
        if self.script:
            return points.astype(np.float32)
        return np.asarray(np.sign(points) - self.death_penalty * died, dtype=np.float32)
