"""A user's task, with the default settings that follow from its spaces and frame rate."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import gymnasium as gym

from rlhf.core.errors import UserError
from rlhf.core.settings import Settings
from rlhf.core.task_spec import TaskSpec
from rlhf.core.user_code import wrap_user_errors
from rlhf.envs.base import Task, TaskEnv
from rlhf.envs.custom.adapter import FlatSpaceAdapter
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.custom.worker import WorkerLauncher
from rlhf.envs.spaces import deserialize_space, have_equal_spaces

DEFAULT_TIMEOUT: float = Settings.model_fields["env_timeout"].default

_CLIP_SECONDS, _MIN_CLIP_STEPS, _MAX_CLIP_STEPS = 1.5, 8, 100

_CONTINUOUS_CONTROL_STEPS = 350_000

# For the "general" family: discrete or unbounded actions, or images.
_BASE_SETTINGS = {
    "steps": 400_000,
    "envs": 16,
    "rollout_steps": 128,
    "minibatch": 256,
    "epochs": 8,
    "learning_rate": 1e-3,
    "gamma": 0.99,
    "reward_spread": 0.1,
    "l2": 3e-3,
    "recent_steps": 12_288,
    "first_steps": 12_288,  # so that the first clips may hold a rare success
}
_CONTINUOUS_SETTINGS = {"log_std": -0.3, "noise_memory": 0.97}
# The additive reward reads the state after an action, and correlated noise explores by moving.
# Both fail if that state is unrelated to the one in which the action was chosen.
_MEMORYLESS_SETTINGS = {"noise_memory": 0.0} | {
    name: Settings.model_fields[name].default
    for name in (
        "algo",
        "reward_network",
        "select",
        "candidates",
        "labels",
        "warmup",
        "label_decay",
        "gae_lambda",
    )
}
_DISCRETE_SETTINGS = {"entropy": 0.01}
_IMAGE_SETTINGS = {
    "steps": 150_000,
    "epochs": 3,
    "fit_batch": 8,
    "recent_steps": 4096,
    "first_steps": 4096,
    "width": 128,
}


@dataclass(frozen=True, kw_only=True)
class CustomTask(Task):
    package = "rlhf.envs.custom"
    clip_format = "pictures"
    reward_network = "transition-mlp"
    skips_flat_updates = True

    launcher: WorkerLauncher
    _profiles: dict[Any, Any] = field(default_factory=dict, compare=False)

    @property
    def recipe(self) -> EnvRecipe:
        return self.launcher.recipe

    @cached_property
    def spaces(self) -> FlatSpaceAdapter:
        return _make_adapter(self.spec)

    @property
    def family(self) -> str:
        return "continuous" if self.spaces.is_continuous_control else "general"

    @property
    def has_images(self) -> bool:
        return self.spaces.image_shape is not None

    def get_profile(self, settings: Settings) -> Any:
        """Return the `Profile` of a short trial, which runs once."""
        key = settings.envs > 1, settings.needs_frames, settings.isolation, settings.live_frames
        if key not in self._profiles:
            self._profiles[key] = self._import("probe:probe_task")(self, settings)
        return self._profiles[key]

    def validate(self, settings: Settings) -> None:
        """Take a few steps, so that an invalid environment is rejected before any labeling."""
        super().validate(settings)
        if self.spec.env_count not in (0, settings.envs):
            raise UserError(
                f"envs has to be {self.spec.env_count}, the number of copies that the given "
                "environment has. For others, pass a function that makes one copy."
            )
        if not self.get_profile(settings).has_reward and settings.needs_true_reward:
            raise UserError(
                f"{self.name} gives None as its reward, which a synthetic rater or --reward "
                "true needs. Rate it yourself, or give it a script in a task file."
            )

    def adapt_defaults(self, settings: Settings) -> Self:
        if not settings.needs_person:
            return self
        changes = self._import("layout:choose_start_settings")(self, settings)
        return replace(self, default_settings={**self.default_settings, **changes})

    def adopt_encoding(self, spec: TaskSpec) -> Self:
        if not (spec.source and have_equal_spaces(self.spaces, _make_adapter(spec))):
            return self
        own = self.spec.encoding
        kept: dict[str, Any] = {"has_action_masks": own.has_action_masks}
        if self.recipe.source.observations:
            kept["readings"] = own.readings
        adopted = self.spec.model_copy(update={"encoding": spec.encoding.model_copy(update=kept)})
        task = build_custom_task(adopted, self.recipe, self.launcher.timeout)
        return cast(Self, replace(task, goal=self.goal, warning_message=self.warning_message))

    def describe_execution(self, settings: Settings) -> dict[str, str]:
        return cast(dict[str, str], self._import("layout:describe_layout")(self, settings))

    def make_env(
        self, render_mode: str | None = None, sticky: float = 0.0, record: bool = False
    ) -> TaskEnv:
        """Return a copy that runs in a worker, and renders only its render states."""
        self.validate_sticky(sticky)
        return cast(TaskEnv, self._import("isolated_env:IsolatedEnv")(self, record))


def build_custom_task(
    spec: TaskSpec, recipe: EnvRecipe | None = None, timeout: float = DEFAULT_TIMEOUT
) -> CustomTask:
    """Return the task of a spec that has a source. None of the user's code is run."""
    assert spec.source
    adapter, source = _make_adapter(spec), spec.source
    decision_seconds = spec.step_seconds * source.hold
    episode_seconds = spec.episode_steps * decision_seconds
    max_steps = _MAX_CLIP_STEPS // (4 if adapter.image_shape else 1)
    clip_steps = min(max(round(_CLIP_SECONDS / decision_seconds), _MIN_CLIP_STEPS), max_steps)
    defaults, fixed = _choose_settings(adapter), {"envs": spec.env_count} if spec.env_count else {}
    if fixed and "envs" in defaults:  # a rollout keeps its size
        rollout_size = defaults["envs"] * defaults["rollout_steps"]
        defaults["rollout_steps"] = max(16, rollout_size // spec.env_count)
    return CustomTask(
        name=source.name,
        goal=source.goal,
        env_id=source.env or source.name,
        step_seconds=spec.step_seconds,
        action_repeat=source.hold,
        episode_seconds=episode_seconds,
        default_settings={
            **defaults,
            "clip_seconds": min(clip_steps * decision_seconds, episode_seconds, 30),
            "restart_seconds": episode_seconds,
        },
        extra_settings={**fixed, **source.settings},
        stored_spec=spec,
        launcher=WorkerLauncher(recipe or EnvRecipe(source, spec.directory), timeout),
    )


def _choose_settings(adapter: FlatSpaceAdapter) -> dict[str, Any]:
    is_memoryless = adapter.encoding.is_memoryless
    if adapter.is_continuous_control and not is_memoryless:
        return {"steps": _CONTINUOUS_CONTROL_STEPS}
    is_continuous = isinstance(adapter.agent_action_space, gym.spaces.Box)
    return {
        **_BASE_SETTINGS,
        **(_CONTINUOUS_SETTINGS if is_continuous else _DISCRETE_SETTINGS),
        **(_MEMORYLESS_SETTINGS if is_continuous and is_memoryless else {}),
        **(_IMAGE_SETTINGS if adapter.image_shape else {}),
    }


def _make_adapter(spec: TaskSpec) -> FlatSpaceAdapter:
    assert spec.source
    with wrap_user_errors("Rebuilding the run's spaces"):  # which an import may have damaged
        observation_space, action_space = map(
            deserialize_space, (spec.observation_space, spec.action_space)
        )
        image_side = spec.source.image_side
        return FlatSpaceAdapter(observation_space, action_space, image_side, spec.encoding)
