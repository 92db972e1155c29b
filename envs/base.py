"""What every task provides. The rest of the product uses nothing else of this package."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rlhf.core.clip_format import ClipFormat
from rlhf.core.errors import UserError
from rlhf.core.settings import Settings
from rlhf.core.task_spec import TaskSource, TaskSpec
from rlhf.core.transitions import Array
from rlhf.envs.gl_context import bind_gl_contexts
from rlhf.envs.spaces import SpaceAdapter, deserialize_space, serialize_space

StepResult = tuple[Array, Array, Array, Array, dict[str, Any]]


class MissingFramesError(UserError):
    def __init__(self) -> None:
        super().__init__(
            "This clip has no frames, as no person rated its run. See --record-frames."
        )


class WorkerKilledError(UserError):
    """A process was killed from outside, as when memory runs out. A new one may succeed."""


class ReplayMismatchError(UserError):
    """A replayed episode differed from the recorded one, so its frames cannot be shown."""


class Renderer(Protocol):
    def render_frames(self, render_states: Iterable[Array]) -> Iterator[Array]:
        """Yield one (height, width, 3) uint8 frame for each state."""

    def render_video(self, render_states: Iterable[Array]) -> bytes:
        """Return an MP4 at natural speed."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """A task definition. Its simulator is imported only to make an environment or a renderer."""

    package: ClassVar[str]
    clip_format: ClassVar[ClipFormat]
    reward_network: ClassVar[str]  # the built-in that --reward-network auto means
    has_simulator: ClassVar[bool] = True  # or else its steps are recorded, and it has no agent
    has_sticky_actions: ClassVar[bool] = False
    # Training episodes are shorter than evaluation's, so their returns are scaled up.
    scales_returns: ClassVar[bool] = False
    skips_flat_updates: ClassVar[bool] = False  # see `OnPolicyAgent`

    name: str
    goal: str  # the instruction shown to raters
    advice: tuple[str, ...] = ()  # shown under that goal, but not under another
    playback_rate: float = 1  # at most, by default; the page also slows short clips
    env_id: str
    step_seconds: float  # of the base environment
    action_repeat: int = 1
    episode_seconds: float  # at most
    default_settings: Mapping[str, Any]
    stored_spec: TaskSpec | None = None
    warning_message: str = ""  # logged when a run starts
    extra_settings: Mapping[str, Any] = field(default_factory=dict)  # a task file's; over a recipe

    @property
    def decision_seconds(self) -> float:
        return self.step_seconds * self.action_repeat

    @property
    def episode_steps(self) -> int:
        return self.count_steps(self.episode_seconds)

    @property
    def source(self) -> TaskSource | None:
        return self.stored_spec.source if self.stored_spec else None

    @property
    def family(self) -> str:
        """The key of its defaults in `rlhf.config.defaults`."""
        return "continuous"

    @property
    def has_images(self) -> bool:
        """Whether its networks are convolutional, and so gain from more cores or a GPU."""
        return False

    @property
    def has_unit_rewards(self) -> bool:
        """Whether the true-reward baseline takes its rewards without normalization."""
        return False

    @cached_property
    def spec(self) -> TaskSpec:
        if self.stored_spec:
            return self.stored_spec
        with self.make_env() as env:
            observation_space, action_space = env.observation_space, env.action_space
        return TaskSpec(
            source=None,
            observation_space=serialize_space(observation_space),
            action_space=serialize_space(action_space),
            step_seconds=self.step_seconds,
            episode_steps=self.episode_steps,
        )

    @cached_property
    def spaces(self) -> SpaceAdapter:
        spec = self.spec
        return SpaceAdapter(*map(deserialize_space, (spec.observation_space, spec.action_space)))

    @property
    def has_simulated_timing(self) -> bool:
        """Whether `step_seconds` is that of a simulator, and not only a rate of playback."""
        return True

    def count_steps(self, seconds: float) -> int:
        """Return how many decisions fill `seconds`: at least one, and at most an episode."""
        return max(1, round(min(seconds, self.episode_seconds) / self.decision_seconds))

    def count_recorded_envs(self, settings: Settings) -> int:
        """Return how many training environments, from the first, supply clips."""
        return min(settings.filmed, settings.envs)

    def make_feature_function(self) -> Callable[[Array], Array] | None:
        """Return a function from observations to further quantities that a rater can see."""
        return None

    def validate(self, settings: Settings) -> None:
        """Raise `UserError` if a run with these settings could not step this task."""
        self.validate_sticky(settings.sticky)

    def adapt_defaults(self, settings: Settings) -> Self:
        """Return the task with defaults that suit its measured speed."""
        return self

    def adopt_encoding(self, spec: TaskSpec) -> Self:
        """Return the task as a run with `spec` reads it, if their spaces are equal."""
        return self

    def describe_execution(self, settings: Settings) -> dict[str, str]:
        """Return how a run steps its `copies` and renders its `frames`."""
        return {"copies": "independent", "frames": "drawn from each step's recorded state"}

    def make_env(
        self, render_mode: str | None = None, sticky: float = 0.0, record: bool = False
    ) -> "TaskEnv":
        """Return one environment. Without `record`, its render states may be empty."""
        self.validate_sticky(sticky)
        return cast(TaskEnv, self._import("env:make_env")(self, render_mode, sticky, record))

    def make_vector_env(self, settings: Settings) -> "TaskVectorEnv":
        """Return the training environments: see `TaskVectorEnv`."""
        return cast(TaskVectorEnv, self._import("vector_env:make_vector_env")(self, settings))

    def update_vector_env(self, env: Any, settings: Settings, step: int) -> None:
        """Adapt the training environments to the run's progress, before each rollout."""

    def make_renderer(self) -> Renderer:
        return cast(Renderer, self._import("rendering:make_renderer")(self))

    def _import(self, path: str) -> Any:
        return pkgutil.resolve_name(f"{self.package}.{path}")

    def validate_sticky(self, sticky: float) -> None:
        if not 0 <= sticky < 1:
            raise UserError(f"sticky is a probability, from 0 up to 1, and cannot be {sticky}.")
        if sticky and not self.has_sticky_actions:
            raise UserError(f"Only Atari games have sticky actions, and {self.name} is not one.")


class TaskEnv(gym.Wrapper[Any, Any, Any, Any], ABC):
    """One simulator under a task's rules, as an ordinary Gymnasium environment."""

    task: Task
    has_reward = True

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        bind_gl_contexts(env)

    def get_action_mask(self) -> Array | None:
        """Return which actions are allowed now, if the task has masks."""
        return None

    def sample_action(self) -> Any:
        """Return a random action, from the generator of `action_space`, that the mask allows."""
        if (mask := self.get_action_mask()) is None:
            return self.action_space.sample()
        spaces = self.task.spaces
        random = np.random.default_rng(self.action_space.np_random.integers(2**63))
        return spaces.to_env_actions(spaces.sample_action(random, mask))

    @abstractmethod
    def get_render_state(self) -> Array:
        """Return what the task's renderer needs to draw the current frame."""


class TaskVectorEnv(VectorEnv[Array, Array, Array]):
    """Training environments, in the agent's spaces. Results do not depend on the thread count.

    Beside `final_obs`, a step's infos may hold:
    - `render_states` and `env_infos`, for the environments that supply clips;
    - `scores` and `games_over`, if metrics should count other episodes than the agent's;
    - `action_masks` for the returned observations, also after a reset;
    - `padding`, which marks copies that spent the step on a reset.
    """

    on_wait: Callable[[], None] | None = None  # called several times a second while a call blocks

    def __init__(self, task: Task, env_count: int) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs = env_count
        self.single_observation_space = task.spaces.agent_observation_space
        self.single_action_space = task.spaces.agent_action_space
        self.observation_space = batch_space(self.single_observation_space, env_count)
        self.action_space = batch_space(self.single_action_space, env_count)

    def suspend(self) -> bool:
        """Close the user's simulators until the next `reset`. Return whether there were any."""
        return False
