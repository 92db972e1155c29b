"""Building a run's training loop from its settings, and running it."""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, cast

import numpy as np
from rich.console import Console

from rlhf.agent.registry import make_agent
from rlhf.config.components import Components
from rlhf.core.clip_format import encode_clip
from rlhf.core.errors import UserError
from rlhf.core.runtime_options import RuntimeOptions
from rlhf.core.settings import Settings
from rlhf.data.datasets import DatasetSource
from rlhf.data.rollouts import RolloutSource, TrajectorySource
from rlhf.data.trajectory_buffer import TrajectoryBuffer
from rlhf.envs.base import ReplayMismatchError, Task, TaskVectorEnv, WorkerKilledError
from rlhf.envs.dataset.frames import open_frame_reader
from rlhf.envs.dataset.task import DatasetTask
from rlhf.evaluation.episodes import record_episode
from rlhf.feedback.automatic_rating import AutomaticRater
from rlhf.feedback.queries import QueryBuilder
from rlhf.feedback.scheduler import QueryScheduler
from rlhf.networks import devices
from rlhf.reward.drift import DriftDetector
from rlhf.reward.factory import make_reward_trainer
from rlhf.reward.function import ReplayRewardFunction, RewardFunction
from rlhf.reward.preference import compute_absorbing_weight
from rlhf.storage.repositories import checkpoints, runs
from rlhf.storage.services import budget
from rlhf.storage.services.run_lock import RunLock
from rlhf.training.callbacks import open_callbacks
from rlhf.training.loop import TrainingLoop
from rlhf.training.progress import ProgressDisplay, announce_if_slow
from rlhf.training.recorder import Recorder
from rlhf.training.reward_updater import RewardUpdater
from rlhf.training.starting_point import InitialPolicy, prepare_agent
from rlhf.training.state import TrainingState

_BASELINE_REFERENCE_STEPS = 100_000  # over which the true reward of a replay buffer is normalized
_RESULT_CANDIDATES = 200


def train_run(
    lock: RunLock,
    task: Task,
    components: Components,
    options: RuntimeOptions,
    console: Console,
    check_for_stop: Callable[[], None],
    initial_policy: InitialPolicy,
) -> None:
    """Train from the newest intact checkpoint until the run finishes. A stop saves first."""
    overrides: dict[str, Any] = {}
    killed_at = None
    while True:
        try:
            return _train_once(
                lock, task, components, options, console, check_for_stop, initial_policy, overrides
            )
        except ReplayMismatchError as error:
            overrides["live_frames"] = True
            message = f"{error} From now on, frames are rendered during training (--live-frames)."
        except WorkerKilledError as error:
            with lock.db.read() as tx:
                step = runs.get_run(tx, lock.run_id).steps
            if step == killed_at:
                raise
            killed_at, message = step, f"{error} Starting again from step {step:,}."
        logging.getLogger("rlhf").warning(message)


def _train_once(
    lock: RunLock,
    task: Task,
    components: Components,
    options: RuntimeOptions,
    console: Console,
    check_for_stop: Callable[[], None],
    initial_policy: InitialPolicy,
    overrides: dict[str, Any],
) -> None:
    with lock.write() as tx:
        checkpoint = checkpoints.rewind_run(tx, lock.run_id)
        runs.update_run(tx, lock.run_id, status="running", activity="Starting")
        run = runs.get_run(tx, lock.run_id)
    settings = run.settings.model_copy(update=overrides)
    if (device := devices.select_device(options.device, task.has_images)).type != "cpu":
        console.print(f"Training on {device}.")
    devices.retain_freed_memory()
    # The step is part of the seed, so that a resumed run does not repeat its beginning.
    seed_sequence = np.random.SeedSequence([settings.seed, checkpoint.step if checkpoint else 0])
    env_seed, agent_seed, reward_seed, buffer_seed = seed_sequence.generate_state(4).tolist()

    with devices.configure_torch(settings.core_count, task.has_images), ExitStack() as stack:
        source, env = _open_source(task, settings, env_seed, stack)
        agent = make_agent(task, _limit_warmup(run), agent_seed, device)
        trainer = make_reward_trainer(task, settings, components, reward_seed, device)
        state = TrainingState(source, agent, RewardUpdater(lock, trainer, 0))
        buffer = _make_buffer(task, settings, buffer_seed, is_new_run=not checkpoint)
        if checkpoint:
            state.load_checkpoint(checkpoint)
        if settings.has_initial_skill:
            is_new = not (source.step or run.origin.startswith("branch_from"))
            with announce_if_slow(console, "Preparing the agent"):
                for message in prepare_agent(
                    agent, task, settings, initial_policy, is_new, buffer, stack, check_for_stop
                ):
                    console.print(message)
        rollout_size = settings.rollout_steps * settings.envs
        warmup_steps = math.ceil(buffer.min_steps / settings.rollout_steps) * rollout_size
        with lock.write() as tx:
            if not source.step:
                budget.delay_schedule(tx, lock.run_id, warmup_steps - rollout_size)
            run = runs.get_run(tx, lock.run_id)

        is_learned, has_replay = settings.reward == "learned", settings.is_off_policy
        reward_function = (ReplayRewardFunction if has_replay else RewardFunction)(
            trainer if is_learned else None,
            buffer,
            std=settings.reward_spread if is_learned or not task.has_unit_rewards else None,
            absorbing_weight=_choose_absorbing_weight(task, settings),
            reference_lifetime=run.schedule.steps // settings.rounds if has_replay else 0,
            optimism=settings.optimism,
        )
        drift_detector = DriftDetector(trainer, buffer)
        selector = components.load_component("select", settings.select)
        builder = QueryBuilder(
            task, settings, selector, buffer, trainer, reward_function, drift_detector
        )
        rater = None
        if settings.has_rater and (rate := components.load_component("rater", settings.rater)):
            rater = AutomaticRater(lock, task, settings.rater, rate, settings.seed)

        def record_result() -> bytes:
            if not env:
                return _choose_best_clip(task, buffer, reward_function)
            if env.suspend():  # the simulator may allow no further copy
                buffer.truncate_episodes()
                cast(RolloutSource, source).request_reset()
            return record_episode(task, agent.policy, settings.sticky)

        recorder = Recorder(
            lock,
            run,
            state,
            stack.enter_context(ProgressDisplay(console)),
            stack.enter_context(open_callbacks(options, run)),
            check_for_stop,
            record_result,
            warmup_steps if settings.has_rater and not source.step else 0,
        )
        if env:
            env.on_wait = recorder.report_delay
        scheduler = QueryScheduler(lock, run, builder, rater)
        loop = TrainingLoop(
            source,
            agent,
            buffer,
            scheduler,
            state.reward_updater,
            reward_function,
            drift_detector,
            recorder,
        )
        try:
            loop.run()
        except (KeyboardInterrupt, UserError):
            recorder.save_checkpoint()
            raise


def _choose_absorbing_weight(task: Task, settings: Settings) -> float:
    """A rater sees at most a clip of an absorbing state, and more would multiply a fit's error."""
    is_learned = settings.reward == "learned"
    step_count = task.count_steps(settings.clip_seconds) if is_learned else task.episode_steps
    return compute_absorbing_weight(settings.gamma, step_count)


def _open_source(
    task: Task, settings: Settings, seed: int, stack: ExitStack
) -> tuple[TrajectorySource, TaskVectorEnv | None]:
    """Return the source of transitions, and its environment if it has one. `stack` closes it."""
    if not task.has_simulator:
        task = cast(DatasetTask, task)
        reader = open_frame_reader(task.dataset, task, stack) if settings.needs_frames else None
        return DatasetSource(
            task.dataset,
            task.spaces,
            rollout_steps=settings.rollout_steps,
            clip_steps=task.count_steps(settings.clip_seconds),
            seed=seed,
            frame_reader=reader,
            keeps_infos=settings.has_user_rater,
        ), None
    env = stack.enter_context(closing(task.make_vector_env(settings)))
    return RolloutSource(
        env,
        task.spaces,
        rollout_steps=settings.rollout_steps,
        recorded_count=task.count_recorded_envs(settings),
        seed=seed,
        full_episode_steps=task.episode_steps if task.scales_returns else None,
        prepare_env=partial(task.update_vector_env, env, settings),
    ), env


def _choose_best_clip(task: Task, buffer: TrajectoryBuffer, reward: RewardFunction) -> bytes:
    """With no agent to show, the result is a recorded clip to which the reward is favorable."""
    clips = buffer.sample_pairs(_RESULT_CANDIDATES)[:, 0]
    best = clips[int(reward.score_indices(clips).mean((0, 2)).argmax())]
    return encode_clip(buffer.get_transitions(best, with_render_states=True), task.clip_format)


def _limit_warmup(run: runs.Run) -> Settings:
    """Return the run's settings, with a `first_steps` that leaves most of its steps to train in."""
    first_steps = min(run.settings.first_steps, (run.schedule.steps - run.steps) // 4)
    return run.settings.model_copy(update={"first_steps": first_steps})


def _make_buffer(task: Task, settings: Settings, seed: int, is_new_run: bool) -> TrajectoryBuffer:
    env_count, is_learned = task.count_recorded_envs(settings), settings.reward == "learned"
    step_count = settings.recent_steps
    if not is_learned and settings.is_off_policy:
        step_count = _BASELINE_REFERENCE_STEPS
    return TrajectoryBuffer(
        capacity=step_count // env_count if is_learned or not task.has_unit_rewards else 0,
        min_steps=settings.first_steps // env_count if is_learned and is_new_run else 0,
        clip_steps=task.count_steps(settings.clip_seconds),
        random=np.random.default_rng(seed),
    )
