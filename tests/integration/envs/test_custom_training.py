"""Training on custom environments."""

import itertools
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.evaluation import evaluate_policy

import rlhf
from rlhf.storage.repositories import runs
from tests.support.queries import query_run
from tests.support.toy_envs import (
    IMAGE_SPACE,
    EarlyTerminationEnv,
    RandomEnv,
    train_run,
)


@pytest.mark.parametrize(
    "env_arguments",
    [
        {
            "observation_space": spaces.Discrete(4),
            "action_space": spaces.Discrete(3, start=5),
            "episode_steps": 1,
        },
        {
            "observation_space": IMAGE_SPACE,
            "action_space": spaces.MultiBinary([2, 2]),
            "episode_steps": 150,
        },
        {
            "observation_space": spaces.Dict(a=IMAGE_SPACE, b=spaces.Discrete(2)),
            "action_space": spaces.Box(3, 9, (2, 2)),
        },
        {"action_space": spaces.Box(-np.inf, np.inf, (1,), np.float64), "truncates": True},
        {"action_space": spaces.MultiDiscrete([2, 3], start=[-1, 4])},
    ],
)
def test_each_space_type_trains_and_works_with_stable_baselines3(env_arguments):
    def make_env():
        return RandomEnv(**env_arguments)

    assert train_run(make_env, rounds=2, fit_updates=1, epochs=1).labels == 12
    if not isinstance(make_env().action_space, spaces.MultiBinary):  # unsupported by its VecEnv
        assert (
            evaluate_policy(rlhf.load_policy("run"), make_env(), 2, warn=False)[0]
            == make_env().episode_steps
        )
    assert (
        rlhf.evaluate("run", episodes=1, task=make_env)["true_return"] == make_env().episode_steps
    )
    env = rlhf.load_reward("run").wrap(make_env())
    env.reset()
    assert np.isfinite(env.step(env.action_space.sample())[1])


@pytest.mark.parametrize("prefers_termination", [True, False])
def test_agent_terminates_only_if_rater_prefers_termination(prefers_termination):
    def compare_lengths(left, right):
        assert (np.diff(left.observations[:, 0]) == 1).all()  # no step from the next episode
        lengths = [len(clip.actions) * (-1 if prefers_termination else 1) for clip in (left, right)]
        return "tie" if lengths[0] == lengths[1] else "left" if lengths[0] > lengths[1] else "right"

    train_run(
        EarlyTerminationEnv,
        rater=compare_lengths,
        labels=60,
        steps=4096,
        fit_updates=20,
        epochs=5,
        clip_seconds=0.3,
    )
    policy = rlhf.load_policy("run")
    assert abs(np.mean(policy.predict(np.zeros((500, 1)))[0]) - prefers_termination) < 0.15


def test_nan_is_reported_and_run_can_resume():
    def make_faulty_env():
        step_counter, is_faulty = itertools.count(), not Path("repaired").exists()
        return gym.wrappers.TransformObservation(
            RandomEnv(),
            lambda x: x * (np.nan if is_faulty and next(step_counter) > 400 else 1),
            None,
        )

    with pytest.raises(rlhf.UserError, match="NaN"):
        train_run(make_faulty_env, steps=2048)
    run = query_run(runs.get_run)
    assert run.status == "failed" and "NaN" in run.activity and run.steps > 0
    with pytest.raises(rlhf.UserError, match="Pass it again"):
        rlhf.resume("run")
    Path("repaired").touch()
    assert rlhf.resume("run", task=make_faulty_env).status == "finished"
