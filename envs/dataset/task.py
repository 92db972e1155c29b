"""The task of a run that labels a dataset. It has no simulator, and trains no agent."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn, Self, cast

import gymnasium as gym
import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.settings import Settings
from rlhf.core.task_spec import Encoding, TaskSource, TaskSpec
from rlhf.envs.custom.actions import needs_rescaling
from rlhf.envs.custom.codec import Codec
from rlhf.envs.custom.inspection import DEFAULT_FPS, inspect_recipe
from rlhf.envs.custom.readings import choose_readings, choose_scales
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.custom.task import DEFAULT_TIMEOUT, CustomTask, build_custom_task
from rlhf.envs.dataset.episodes import Dataset, Episode
from rlhf.envs.dataset.frames import measure_step_seconds, open_frame_reader
from rlhf.envs.spaces import select_row, serialize_space, validate_spaces_match

_SAMPLED_EPISODES, _SAMPLES_PER_EPISODE = 8, 12
_REWARD_CHECK_EPISODES = 200
_ROUNDS, _ROUND_STEPS, _IMAGE_ROUND_STEPS = 30, 4096, 1024


@dataclass(frozen=True, kw_only=True)
class DatasetTask(CustomTask):
    """Its `source.env`, if there is one, only renders. A run's steps are those that it reads."""

    has_simulator = False

    @property
    def family(self) -> str:
        return "general" if self.has_images else "continuous"

    @property
    def has_simulated_timing(self) -> bool:
        source = self.recipe.source
        return bool(source.env or source.factory) and not source.fps

    @cached_property
    def dataset(self) -> Dataset:
        dataset = Dataset(self.recipe.source.dataset)
        validate_spaces_match(f"The dataset {dataset.path}", dataset, "the run", self.spaces)
        return dataset

    def validate(self, settings: Settings) -> None:
        self.validate_sticky(settings.sticky)
        if settings.reward == "true" or settings.has_initial_skill:
            raise UserError(
                "A run on a dataset trains no agent, so it takes no --reward true, "
                "--initial-policy or --demonstrations."
            )
        episodes = self.dataset.iterate_episodes(np.random.default_rng(0))
        if settings.needs_true_reward and not any(
            episode.rewards.any() for episode in islice(episodes, _REWARD_CHECK_EPISODES)
        ):
            raise UserError(
                f"{self.name} has no rewards, which a synthetic rater or --prior-reward env "
                "needs. Rate it yourself, or with a function."
            )
        if settings.needs_frames:
            with ExitStack() as stack:
                open_frame_reader(self.dataset, self, stack)

    def adapt_defaults(self, settings: Settings) -> Self:
        return self

    def adopt_encoding(self, spec: TaskSpec) -> Self:
        adopted = super().adopt_encoding(spec).spec
        task = build_dataset_task(adopted, self.recipe, self.launcher.timeout)
        return cast(Self, replace(task, goal=self.goal))

    def count_recorded_envs(self, settings: Settings) -> int:
        return 1

    def make_env(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError(f"{self.name} is a dataset, so there is no environment or agent to run.")

    make_vector_env = make_env


def build_dataset_task(
    spec: TaskSpec, recipe: EnvRecipe | None = None, timeout: float = DEFAULT_TIMEOUT
) -> DatasetTask:
    """Return the task of a spec whose source has a dataset. No file is read."""
    task = build_custom_task(spec, recipe, timeout)
    round_steps = _IMAGE_ROUND_STEPS if task.has_images else _ROUND_STEPS
    inherited = task.default_settings
    defaults = {name: inherited[name] for name in ("clip_seconds", "restart_seconds")}
    defaults |= {
        "labels": 200,
        "algo": "ppo" if task.has_images else "sac",  # so that these override that algorithm's
        "envs": 1,
        "rounds": _ROUNDS,
        "rollout_steps": round_steps,
        "steps": (_ROUNDS + 1) * round_steps,
        "first_steps": round_steps,
        "recent_steps": 4 * round_steps,
        "label_until": 1.0,
    }
    if task.has_images:
        defaults |= {name: inherited[name] for name in ("fit_batch", "l2")}
    values = {field.name: vars(task)[field.name] for field in fields(task)}
    return replace(DatasetTask(**values), default_settings=defaults)


def inspect_dataset(recipe: EnvRecipe, timeout: float) -> DatasetTask:
    """Return the task of `recipe.source.dataset`.

    With an environment, it has that one's timing and scales, so that its reward can train there.
    """
    source = recipe.source
    dataset = Dataset(source.dataset)
    if source.env or source.factory:
        return _adopt_environment(dataset, recipe, timeout)
    if env_id := _find_stock_env_id(dataset):
        with suppress(UserError):  # its simulator need not be installed
            stock = replace(recipe, source=source.model_copy(update={"env": env_id}))
            return _adopt_environment(dataset, stock, timeout)
    episodes = [*islice(dataset.iterate_episodes(np.random.default_rng(0)), _SAMPLED_EPISODES)]
    step_seconds = 1 / source.fps if source.fps else measure_step_seconds(dataset, episodes[0])
    spec = TaskSpec(
        source=source,
        observation_space=serialize_space(dataset.observation_space),
        action_space=serialize_space(dataset.action_space),
        step_seconds=step_seconds or 1 / DEFAULT_FPS,
        episode_steps=max(episode.step_count for episode in episodes),
        encoding=_choose_encoding(dataset, source, episodes),
    )
    return build_dataset_task(spec, recipe, timeout)


def _adopt_environment(dataset: Dataset, recipe: EnvRecipe, timeout: float) -> DatasetTask:
    task = inspect_recipe(recipe, timeout)
    validate_spaces_match(f"The dataset {dataset.path}", dataset, task.env_id, task.spaces)
    return build_dataset_task(task.spec, recipe, timeout)


def _find_stock_env_id(dataset: Dataset) -> str | None:
    """Return the recorded environment's id, if it is Gymnasium's own and was not customized."""
    recorded = dataset.env_spec
    registered = recorded and gym.registry.get(recorded.id)
    if not (registered and str(registered.entry_point).startswith("gymnasium.envs.")):
        return None
    arguments = {key: value for key, value in recorded.kwargs.items() if key != "render_mode"}
    is_stock = arguments == registered.kwargs and not recorded.additional_wrappers
    return recorded.id if is_stock else None


def _choose_encoding(dataset: Dataset, source: TaskSource, episodes: list[Episode]) -> Encoding:
    space = dataset.observation_space
    readings = choose_readings(space, source.observations)
    samples = [
        select_row(episode.observations, step)
        for episode in episodes
        for step in np.linspace(0, episode.step_count - 1, _SAMPLES_PER_EPISODE, dtype=int)
    ]
    scales = choose_scales(Codec(space, source.image_side, Encoding(readings=readings)), samples)
    return Encoding(
        readings=readings,
        offsets=scales["offsets"],
        scales=scales["scales"],
        rescales_actions=needs_rescaling(dataset.action_space),
    )
