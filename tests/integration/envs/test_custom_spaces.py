"""Observations and actions of any magnitude, bounds, dtype and nesting."""

from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.evaluation import evaluate_policy

import rlhf
from rlhf.config.tasks import find_task
from rlhf.core.task_spec import Encoding, TaskSpec
from rlhf.envs.custom.task import build_custom_task
from tests.support import awkward_envs as envs
from tests.support.rollouts import collect_steps, open_rollouts
from tests.support.toy_envs import RandomEnv, train_run

UNIT = spaces.Box(-1, 1, (1,))
LEARNING = {"reward": "true", "steps": 2560, "epochs": 8, "gamma": 0.1, "learning_rate": 1e-2}
LEARNING |= {"width": 16, "log_std": -0.7, "minibatch": 128}


def make_unbounded(*shape):
    return spaces.Box(-np.inf, np.inf, shape, np.float64)


TARGETS = {
    "wide action": (UNIT, spaces.Box(0, 1e6, (1,)), float, lambda a: a[0] / 5e5 - 1),
    "half-bounded action": (UNIT, spaces.Box(5, np.inf, (1,)), float, lambda a: a[0] - 6),
    "tiny scales": (
        make_unbounded(1),
        spaces.Box(-1e-7, 1e-7, (1,)),
        lambda target: [1e-9 * target],
        lambda a: 1e7 * a[0],
    ),
    "offset and huge scale, nested action": (
        make_unbounded(2),
        spaces.Dict(gear=spaces.Discrete(2, start=3), push=spaces.Tuple([UNIT])),
        lambda target: [1e12 + target, 1e25 * target**2],
        lambda a: a["push"][0][0],
    ),
    "table, int32 action": (
        make_unbounded(16, 16),
        spaces.MultiDiscrete([3], dtype=np.int32),
        envs.fill_table,
        lambda a: 0.7 * (a.item() - 1),
    ),
}


@pytest.mark.parametrize("name", TARGETS)
def test_target_is_learned(name):
    """A constant action scores -5 at best."""
    train_run(factory := partial(envs.Target, *TARGETS[name]), **LEARNING)
    assert rlhf.evaluate("run", episodes=5, task=factory)["true_return"] > -3.5
    env = rlhf.make_env(factory)
    assert rlhf.load_policy("run").predict(env.reset(seed=0)[0])[0] in env.action_space


def test_reward_of_a_memoryless_task_is_learned_with_default_settings():
    factory = partial(envs.Target, *TARGETS["wide action"])
    options = {"labels": 100, "steps": 12_000, "rounds": 6, "first_steps": 2048, "threads": 1}
    rlhf.train(factory, name="run", rater="oracle", **options)
    assert rlhf.evaluate("run", episodes=5, task=factory)["true_return"] > -2.5


@st.composite
def draw_box(draw):
    dtype = draw(st.sampled_from([np.float32, np.float64, np.int16, np.int64]))
    shape = draw(st.sampled_from([(), (1,), (2, 3)]))
    if np.issubdtype(dtype, np.integer):
        return spaces.Box(low := draw(st.integers(-999, 999)), low + 9, shape, dtype)
    scale, offset = 10.0 ** draw(st.integers(-12, 20)), draw(st.sampled_from([0, -0.5, 30]))
    return spaces.Box(dtype(scale * offset), dtype(scale * (offset + 1)), shape, dtype)


SPACES = st.recursive(
    draw_box()
    | st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3))
    | st.builds(spaces.MultiDiscrete, st.just([[2, 3]]), st.sampled_from([np.int32, np.uint8]))
    | st.builds(spaces.MultiBinary, st.sampled_from([2, (2, 1)])),
    lambda parts: (
        st.dictionaries(st.sampled_from("zab"), parts, min_size=1).map(spaces.Dict)
        | st.lists(parts, min_size=1, max_size=2).map(spaces.Tuple)
    ),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore:.*Casting input")
@given(SPACES, SPACES, st.integers(1, 12))
def test_generated_env_gives_faithful_and_well_scaled_steps(
    observation_space, action_space, length
):
    observation_space.seed(0)
    observations = [observation_space.sample() for _ in range(length + 1)]
    factory = partial(envs.Playback, observation_space, action_space, observations)
    with open_rollouts(factory, 26, envs=1, isolation="none") as (task, _, collect_rollout):
        steps = collect_rollout()[:, 0]
    assert TaskSpec.model_validate_json(task.spec.model_dump_json()) == task.spec
    indices = np.arange(26) % length + 1
    assert steps.true_rewards.tolist() == indices.tolist()
    assert steps.terminated.tolist() == (indices == length).tolist()
    for row, index in zip(steps.next_observations, indices, strict=True):
        decoded = spaces.flatten(observation_space, task.spaces.decode_observations(row))
        expected = spaces.flatten(observation_space, observations[index])
        np.testing.assert_allclose(decoded, expected, rtol=1e-5)
    for rows in steps.observations, steps.actions:
        spreads = rows.astype(float).std(0)
        assert ((spreads == 0) | ((spreads > 1e-4) & (spreads < 1e7))).all()


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (make_unbounded(16, 16), "vector"),
        (make_unbounded(100, 50), "vector"),
        (spaces.Box(0, 1, (30, 20)), "vector"),
        (spaces.Box(0, 255, (16, 16), np.uint8), "image"),
        (spaces.Box(0, 1, (3, 32, 32)), "image"),
        (make_unbounded(64, 64, 3), "image"),
    ],
)
def test_tables_are_told_from_images(space, expected):
    task = find_task(lambda: RandomEnv(space), {"isolation": "none"})
    assert expected in task.spaces.describe_readings()["observation"]


def make_mixed_env():
    grid, text = spaces.Box(0, 2, (4, 4), np.uint8), spaces.Text(4)
    return RandomEnv(spaces.Dict(a=spaces.Dict(grid=grid, map=grid), text=text, clock=UNIT))


def test_task_file_overrules_readings():
    def describe_readings(table):
        Path("task.toml").write_text(f'factory = "{__name__}:make_mixed_env"\n{table}')
        readings = find_task("task.toml", {"isolation": "none"}).spaces.describe_readings()
        return {key: text.rpartition("), ")[2] for key, text in readings.items()}

    readings = describe_readings(
        '[observations]\na = "image"\n"a.map" = "one-hot"\nclock = "ignore"'
    )
    assert readings["observation.a.grid"].startswith("as an image")
    assert readings["observation.a.map"] == "as 48 one-hot features"
    assert readings["observation.clock"] == "ignored"
    assert readings["observation.text"] == "Text, as counts of its words"
    with pytest.raises(rlhf.UserError, match=r"Did you mean 'a\.grid'"):
        describe_readings('observations.a.gird = "image"')
    with pytest.raises(rlhf.UserError, match="cannot be read as image"):
        describe_readings('observations = "image"')


def test_run_of_an_earlier_release_keeps_its_reading():
    factory = partial(RandomEnv, make_unbounded(16, 16), spaces.Box(0, 1e6, (1,)))
    spec = find_task(factory, {"isolation": "none"}).spec.model_copy(
        update={"encoding": Encoding()}
    )
    assert "encoding" not in spec.model_dump()
    adapter = build_custom_task(spec).spaces
    assert adapter.image_shape == (1, 48, 48) and adapter.to_env_actions(np.float32([7])) == 7


def test_reset_and_step_are_called_as_leniently_as_by_stable_baselines3(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Lenient-v0", envs.Lenient, max_episode_steps=5)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    train_run("Lenient-v0", rater=lambda left, _: "left" if left.infos[0]["f"] else None)
    assert 3 <= rlhf.evaluate("run", episodes=1)["true_return"] <= 11
    env = rlhf.load_reward("run").wrap(envs.Lenient())
    env.reset(seed=0)
    assert np.isfinite(env.step(np.int64(2))[1])


@pytest.mark.parametrize(
    ("action_space", "counts", "source", "algo"),
    [
        (spaces.Discrete(3), [3], "method", "ppo"),
        (spaces.MultiDiscrete([2, 3]), [2, 3], "info", "trpo"),
        (spaces.MultiBinary(2), [2, 2], "observation", "a2c"),
    ],
)
def test_masked_actions_are_never_taken(action_space, counts, source, algo):
    factory = partial(envs.Masked, action_space, counts, source)  # which raises for one
    train_run(factory, algo=algo, steps=1024)
    assert rlhf.evaluate("run", episodes=3, task=factory)["true_return"] > 0
    policy, env = rlhf.load_policy("run"), factory()
    observation, _ = env.reset(seed=0)
    for _ in range(20):
        masks = None if source == "observation" else env.mask
        observation, *_ = env.step(policy.predict(observation, action_masks=masks)[0])


def test_wrapper_statistics_are_saved_with_the_policy():
    train_run(envs.make_normalized, **LEARNING)
    assert (true_return := rlhf.evaluate("run", episodes=5)["true_return"]) > -3
    rlhf.load_policy("run").save("policy.pt")
    policy = type(rlhf.load_policy("run")).load("policy.pt", device="cpu")
    first_observations = []
    for env in rlhf.make_env(envs.make_normalized), policy.wrap(envs.make_normalized()):
        first_observations.append(env.reset(seed=3)[0])
        score, _ = evaluate_policy(policy, gym.wrappers.TimeLimit(env, 10), warn=False)
        assert score == pytest.approx(true_return, abs=1)
    assert first_observations[0] == first_observations[1] != 0


def test_observation_that_holds_nan_is_named():
    space, values = spaces.Dict(a=UNIT, b=UNIT), [{"a": 0, "b": x} for x in (0, 1, np.nan)]
    with pytest.raises(rlhf.UserError, match=r"observation\.b holds NaN"):
        collect_steps(partial(envs.Playback, space, UNIT, values))
