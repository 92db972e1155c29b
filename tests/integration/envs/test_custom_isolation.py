"""Copies of a user's environment cannot disturb each other, or the trainer."""

import os
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import rlhf
from rlhf.storage.repositories import runs
from tests.support import awkward_envs as envs
from tests.support.polling import wait_until
from tests.support.processes import has_exited
from tests.support.queries import query_run
from tests.support.rollouts import collect_steps, open_rollouts
from tests.support.settings import format_flags
from tests.support.toy_envs import SMALL_SETTINGS, train_run


def assert_true_transitions(steps):
    changes = steps.next_observations - steps.observations
    np.testing.assert_allclose(changes, steps.actions, atol=1e-5)
    continues = ~steps.done[:-1]
    assert (steps.observations[1:][continues] == steps.next_observations[:-1][continues]).all()


@pytest.mark.parametrize(
    ("env_class", "expected"),
    [
        (envs.Walk, "independent; 3 in 1 worker process"),
        (envs.GlobalState, "interfere within a process; 3 in 3 worker processes"),
        (envs.LatentGlobalState, "interfere within a process; 3 in 3 worker processes"),
        (envs.OnePerProcess, "interfere within a process; 3 in 3 worker processes"),
        (envs.GlobalGenerator, "interfere within a process; 3 in 3 worker processes"),
        (envs.ReusedBuffer, "3 in 3 worker processes"),
        (envs.Unseedable, "cannot be ruled out; 3 in 3 worker processes"),
    ],
)
def test_copies_share_a_process_only_if_independent(env_class, expected):
    with open_rollouts(env_class) as (task, settings, collect_rollout):
        assert task.describe_execution(settings)["copies"].endswith(expected)
        assert_true_transitions(steps := collect_rollout())
    assert len(np.unique(steps.observations[[0, 20]])) == 6  # every episode starts elsewhere
    assert envs.SIMULATOR == {"position": 0.0, "connections": 0, "log": []}


@pytest.mark.parametrize("task", ["CartPole-v1", envs.Walk, envs.GlobalGenerator])
def test_transitions_do_not_depend_on_the_layout(task):
    expected = collect_steps(task, isolation="full", threads=2)
    for name, array in collect_steps(task).arrays.items():
        np.testing.assert_array_equal(array, expected.arrays[name])


@pytest.mark.parametrize("env_class", [envs.OnePerMachine, envs.SharedServer])
def test_simulator_shared_across_processes_needs_one_copy(env_class):
    with pytest.raises(rlhf.UserError, match="Train with --envs 1"):
        collect_steps(env_class)
    assert_true_transitions(collect_steps(env_class, envs=1, record_frames=True))


def test_person_gets_a_result_from_a_simulator_that_allows_one_instance(monkeypatch):
    train_run(envs.OnePerMachine, envs=1, record_frames=True)
    monkeypatch.setattr("rlhf.runtime.supervisor._wait_for_viewers", lambda *_: None)
    options = {"labels_from": "run", "rater": "human", "helpers": False}
    assert train_run(envs.OnePerMachine, "second", envs=1, **options).status == "finished"
    assert not Path("simulator.lock").exists()


def test_local_classes_and_ids_reach_the_workers(monkeypatch):
    class Local(envs.Walk):
        def step(self, action):
            return *super().step(action)[:1], os.getpid(), False, False, {}

    monkeypatch.setitem(gym.registry, "Local-v0", gym.envs.registration.EnvSpec("Local-v0", Local))
    for task in Local, "Local-v0", lambda: gym.make("Local-v0"):
        assert os.getpid() not in collect_steps(task, 2).true_rewards


def test_changed_constants_reach_the_workers_and_simulator_state_does_not(monkeypatch):
    monkeypatch.setitem(envs.PHYSICS, "offset", 3)
    monkeypatch.setattr(envs.Configured, "scale", 2)
    monkeypatch.setitem(envs.SIMULATOR, "connections", 1)
    assert collect_steps(envs.Configured, 2, envs=1).observations[0] == 6


def test_unpicklable_factory_runs_in_process_unless_copies_interfere(monkeypatch):
    lock = threading.Lock()
    assert_true_transitions(collect_steps(lambda: lock and envs.Walk()))
    monkeypatch.setitem(envs.SIMULATOR, "position", 0.0)
    with pytest.raises(rlhf.UserError, match="change each other's observations"):
        collect_steps(lambda: lock and envs.GlobalState())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("exception", "ZeroDivisionError"),
        ("segfault", "SIGSEGV"),
        ("hang", "no result for 2 s"),
        ("exit", "exit code 3"),
    ],
)
def test_failed_worker_is_named_and_the_run_resumes(fault, cause):
    Path("fault").write_text(fault)
    with pytest.raises(rlhf.UserError, match=cause) as error:
        train_run(envs.Faulty, steps=1536, env_timeout=2)
    lines = str(error.value).splitlines()
    assert "the worker for copies 0 to 3 (pid" in lines[0]
    if fault != "exit":
        assert len(lines) == 2 and "in step > awkward_envs.py" in lines[1]
        assert "in run_solver" in lines[1] and "group.py" not in lines[1]
    run = query_run(runs.get_run)
    assert (run.status, run.steps) == ("failed", 768)  # the last complete rollout
    resumed = rlhf.resume("run", env_timeout=30)
    assert (resumed.status, resumed.labels) == ("finished", 12)


def test_run_continues_after_a_worker_is_killed(caplog):
    Path("fault").write_text("kill")
    assert train_run(envs.Faulty, steps=1536).status == "finished"
    assert "was killed. Starting again from step 768." in caplog.text


def test_slow_run_shows_progress_and_its_workers_die_with_it(start_command, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(envs.__file__).parent), prepend=os.pathsep)
    Path("slow.toml").write_text('factory = "awkward_envs:Sleepy"')
    flags = format_flags(SMALL_SETTINGS | {"rater": "oracle", "rollout_steps": 4096})
    command = start_command("train", "slow.toml", "--name=run", *flags)
    wait_until(lambda: "before the first pair (see --first-steps)" in command.output)
    assert "observation: Box(-inf, inf, (1,), float64), as a vector of 1" in command.output
    children = command.process.children(recursive=True)
    assert len(children) == 5  # steps that only wait overlap, even on one core
    assert not any(
        "torch" in m.path for child in children for m in psutil.Process(child.pid).memory_maps()
    )
    command.process.kill()
    wait_until(lambda: all(map(has_exited, children)))


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_users_vector_env_gives_true_transitions_in_each_autoreset_mode(mode, is_wrapped):
    def make_copy():
        return gym.wrappers.TimeLimit(envs.Walk("rgb_array"), 7)

    env = SyncVectorEnv([make_copy] * 2, autoreset_mode=mode)
    env = gym.vector.VectorWrapper(env) if is_wrapped else env
    steps = collect_steps(env, 24, record_frames=True)
    assert_true_transitions(steps)
    has_padding = is_wrapped and mode is AutoresetMode.NEXT_STEP
    assert np.flatnonzero(steps.absorbing[:, 1]).tolist() == [7, 15, 23] * has_padding
    ends = np.flatnonzero(steps.truncated[:, 1] & ~steps.absorbing[:, 1]).tolist()
    assert ends == ([6, 14, 22] if has_padding else [6, 13, 20])
    assert not env.closed and all(steps.render_states.flat)


def test_stable_baselines3_vec_env_gives_true_transitions_under_fixed_statistics():
    env = make_vec_env(lambda: gym.wrappers.TimeLimit(envs.Walk(), 7), 2)
    steps = collect_steps(VecNormalize(env, norm_reward=False))
    assert steps.truncated[:, 0].sum() == 4 and not steps.terminated.any()
    slope, _ = np.polyfit(steps.true_rewards.ravel() ** 2, steps.next_observations.ravel() ** 2, 1)
    changes = steps.next_observations - steps.observations
    np.testing.assert_allclose(changes, slope**0.5 * steps.actions, atol=0.1)
    assert slope < 0.9  # it is 1 without normalization


@pytest.mark.parametrize(
    "make_task",
    [
        lambda: gym.make("CartPole-v1"),
        lambda: gym.make_vec("CartPole-v1", 3),
        lambda: VecNormalize(make_vec_env("CartPole-v1", 2), norm_reward=False),
        lambda: lambda: gym.make_vec("CartPole-v1", 2, "async"),
    ],
)
def test_env_objects_and_vector_factories_train_and_evaluate(make_task):
    options = {k: v for k, v in SMALL_SETTINGS.items() if k != "envs"}
    task = make_task()
    assert rlhf.train(task, name="run", rater="oracle", **options).labels == 12
    assert 8 <= rlhf.evaluate("run", episodes=2, task=task)["true_return"] <= 500
    with pytest.raises(rlhf.UserError, match="envs has to be"):
        rlhf.train(task, rater="oracle", envs=7)
