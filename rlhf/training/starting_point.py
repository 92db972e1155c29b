"""A new agent's first skill: --initial-policy, and --demonstrations (Ibarz et al., 2018)."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Any, cast

import numpy as np

from rlhf.agent.external import ExternalPolicy, load_external_policy
from rlhf.agent.imitation import clone_behavior, measure_error, transfer_policy
from rlhf.agent.protocol import Agent
from rlhf.agent.weight_copy import find_architecture
from rlhf.config.defaults import ALGORITHM_SETTINGS, ON_POLICY_SETTINGS
from rlhf.core.errors import UserError
from rlhf.core.settings import Settings
from rlhf.core.transitions import Array, Transitions
from rlhf.data.trajectory_buffer import TrajectoryBuffer
from rlhf.envs.base import Task
from rlhf.envs.custom.task import CustomTask
from rlhf.envs.dataset.episodes import Dataset, Episode
from rlhf.envs.dataset.frames import defer_frames, open_frame_reader
from rlhf.envs.dataset.replay import replay_episode
from rlhf.envs.spaces import validate_spaces_match
from rlhf.training.input_files import name_policy_options

# For vector observations; images take a quarter of each, or an eighth of the demonstrations.
_DISTILLATION_STEPS, _DEMONSTRATION_STEPS, _IMITATION_UPDATES = 16_000, 64_000, 4000
_MAX_DISTILLATION_SHARE = 0.25  # of the run's steps


class InitialPolicy:
    """Only the caller's own `options` can name it, since loading it may unpickle a file."""

    def __init__(self, task: Task, options: Mapping[str, Any]) -> None:
        self._task, self._options, self._names = task, options, name_policy_options(options)

    @cached_property
    def source(self) -> ExternalPolicy:
        if (name := self._names.get("initial_policy", "none")) == "none":
            raise UserError(
                "This run stopped before it had stored its initial policy. Name that again, as in "
                "`rlhf resume RUN --initial-policy FILE`."
            )
        vec_normalize = self._names.get("vec_normalize", "none")
        return load_external_policy(
            self._options["initial_policy"], name, vec_normalize, self._task
        )

    def suggest_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the `algo` and `width` that allow copying its weights, if `given` does."""
        if not (architecture := find_architecture(self.source)) or self._task.has_images:
            return {}
        algo, width = architecture
        needs_on_policy = given.get("recipe") == "paper" or given.keys() & ON_POLICY_SETTINGS
        suggested = {} if needs_on_policy or "algo" in given else {"algo": algo}
        is_sac = (suggested or given).get("algo") == "sac"
        if is_sac != (algo == "sac") or algo not in ALGORITHM_SETTINGS[self._task.family]:
            return {}
        return suggested | ({} if "width" in given else {"width": width})

    def transfer_to(self, agent: Agent, settings: Settings, on_step: Callable[[], None]) -> str:
        """Return a message that says how. The steps that it takes are not the run's."""
        divisor = 4 if self._task.has_images else 1
        step_count = min(_DISTILLATION_STEPS // divisor, _MAX_DISTILLATION_SHARE * settings.steps)
        source, budgets = self.source, (max(1, int(step_count)), _IMITATION_UPDATES // divisor)
        with self._task.make_env(sticky=settings.sticky) as env:
            method = transfer_policy(source, agent.policy, env, *budgets, on_step)
        return f"Starting from {source.name}. {method}"


class Demonstrations:
    """Whole episodes of a dataset, at random, up to a number of steps that fits in memory."""

    def __init__(self, task: Task, settings: Settings) -> None:
        self._task, self._settings = task, settings
        self._dataset = dataset = Dataset(settings.demonstrations)
        validate_spaces_match(f"The dataset {dataset.path}", dataset, task.name, task.spaces)

    @cached_property
    def transitions(self) -> Transitions:
        return self._read_steps(_DEMONSTRATION_STEPS // (8 if self._task.has_images else 1))

    def clone_into(self, agent: Agent, on_step: Callable[[], None]) -> str:
        """Return a message that says how well the policy now imitates them."""
        spaces, rows = self._task.spaces, self.transitions.observations
        actions = spaces.to_agent_actions(spaces.decode_actions(self.transitions.actions))
        max_updates = _IMITATION_UPDATES // (4 if self._task.has_images else 1)
        clone_behavior(agent.policy, rows, actions, max_updates, on_step)
        error = measure_error(agent.policy, rows, actions)
        return f"Cloned {len(rows):,} demonstration steps, with a mean action error of {error:.3f}."

    def add_clips(self, buffer: TrajectoryBuffer, stack: ExitStack) -> None:
        """Let them supply up to half of the first clips. `stack` closes what renders them."""
        env_count = self._task.count_recorded_envs(self._settings)
        steps = self._read_clip_steps(buffer.min_steps * env_count, stack)
        if steps:
            buffer.add_demonstrations(steps.split_among_envs(env_count, buffer.min_steps))

    def _read_clip_steps(self, step_count: int, stack: ExitStack) -> Transitions | None:
        """Return steps with render states, or None if they cannot be shown as the agent's are."""
        task, dataset = self._task, self._dataset
        try:
            if not task.source:
                with task.make_env(record=True) as env:
                    return self._read_steps(
                        step_count, lambda x, steps: np.stack(replay_episode(env, x, steps))
                    )
            reader = None
            if self._settings.needs_frames:
                reader = open_frame_reader(dataset, cast(CustomTask, task), stack)
            return self._read_steps(step_count, lambda x, steps: defer_frames(reader, x.id, steps))
        except UserError as error:
            logging.getLogger("rlhf").warning(
                f"The first clips show only the agent, and not the demonstrations. {error}"
            )
            return None

    def _read_steps(
        self, max_count: int, render: Callable[[Episode, range], Array] | None = None
    ) -> Transitions:
        parts = []
        for episode in self._dataset.iterate_episodes(np.random.default_rng(self._settings.seed)):
            steps = range(min(episode.step_count, max_count))
            part = self._dataset.encode_steps(self._task.spaces, episode, steps)
            parts.append(part.replace_arrays(render_states=render and render(episode, steps)))
            if not (max_count := max_count - len(steps)):
                break
        return Transitions.concatenate(parts)


def prepare_agent(
    agent: Agent,
    task: Task,
    settings: Settings,
    initial_policy: InitialPolicy,
    is_new: bool,
    buffer: TrajectoryBuffer,
    stack: ExitStack,
    on_step: Callable[[], None],
) -> Iterator[str]:
    """Give a new agent its skill, and a replay buffer its demonstrations. Yield what was done."""
    has_policy = settings.initial_policy != "none"
    if is_new and has_policy:
        yield initial_policy.transfer_to(agent, settings, on_step)
    if settings.needs_demonstrations(is_new):
        demonstrations = Demonstrations(task, settings)
        agent.observe_demonstrations(demonstrations.transitions)
        if is_new and not has_policy:
            yield demonstrations.clone_into(agent, on_step)
        if is_new and settings.has_rater:
            demonstrations.add_clips(buffer, stack)
    if is_new:
        agent.anchor_policy()
