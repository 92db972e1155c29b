import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlhf
from rlhf.core.clip_format import decode_clip, encode_clip
from rlhf.data.rollouts import RolloutSource
from rlhf.envs.atari import emulator, vector_env
from rlhf.envs.atari.presets import ATARI_TASKS
from rlhf.envs.registry import get_preset


@pytest.fixture
def without_noops(monkeypatch):
    monkeypatch.setattr(emulator, "MAX_NOOPS", 0)
    monkeypatch.setattr(vector_env, "MAX_NOOPS", 0)


def collect_rollout(
    name, step_count, action_count=4, seed=0, env_count=2, recorded_count=1, **options
):
    """All the environments take the same random actions."""
    task = get_preset(name)
    env = vector_env.AtariVectorEnv(task, env_count, recorded_count, **options)
    source = RolloutSource(
        env, task.spaces, rollout_steps=step_count, recorded_count=recorded_count, seed=seed
    )
    actions = np.random.default_rng(0).integers(action_count, size=(step_count, 1))
    rows = iter(actions.repeat(env_count, axis=1))
    return source.collect_rollout(lambda _: next(rows))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [*(task.name for task in ATARI_TASKS), "ALE/Carnival-v5"])
def test_env_passes_check_env(name):
    check_env(rlhf.make_env(name), skip_render_check=True)


def test_episode_is_a_whole_game_with_unclipped_rewards(without_noops):
    env = rlhf.make_env("spaceinvaders")
    base_env = gym.make("ALE/SpaceInvaders-v5", repeat_action_probability=0)
    env.reset(seed=0), base_env.reset(seed=0), base_env.unwrapped.ale.reset_game()
    env.action_space.seed(0)
    rewards, life_counts, terminated = [], set(), False
    while not terminated:
        action = env.action_space.sample()
        _, reward, terminated, *_ = env.step(action)
        _, expected_reward, expected_terminated, _, info = base_env.step(action)
        assert (reward, terminated) == (expected_reward, expected_terminated)
        rewards.append(reward), life_counts.add(info["lives"])
    assert max(rewards) >= 10 and len(life_counts) >= 3


@pytest.mark.parametrize("name", ["breakout", "spaceinvaders", "ALE/Carnival-v5"])
def test_emulator_matches_the_native_vector_env(without_noops, name):
    steps, recorded = collect_rollout(name, 110)
    observations = steps.next_observations
    assert observations[-1].std() > 0 and recorded.render_states.shape[1] == 1
    np.testing.assert_array_equal(observations[4:, 0], observations[4:, 1])
    np.testing.assert_array_equal(steps.true_rewards[:, 0], steps.true_rewards[:, 1])


def test_death_is_penalized_and_game_over_is_not_signaled():
    steps = collect_rollout("qbert", 900, action_count=6).transitions
    assert not steps.done.any()
    assert ((steps.true_rewards < 0).sum(0) > 4).all()  # more than one game's lives, in each env
    stacks = steps.next_observations
    assert np.array_equal(stacks[1:, :, :-1], stacks[:-1, :, 1:])


def test_game_over_in_pong_has_no_death_penalty():
    rewards = collect_rollout("pong", 1300, action_count=6).transitions.true_rewards
    assert (rewards.sum(0) < -21).all() and set(rewards.flat) <= {-1, 0, 1}


@pytest.mark.parametrize("sticky", [0, 0.25])
def test_envs_differ_and_the_seed_determines_them_regardless_of_threads(sticky):
    def get_last_observations(**options):
        rollout = collect_rollout(
            "pong", 40, env_count=4, recorded_count=2, sticky=sticky, **options
        )
        return rollout.transitions.next_observations[-1]

    observations = get_last_observations()
    assert np.array_equal(observations, get_last_observations(thread_count=2))
    assert not np.array_equal(observations, get_last_observations(seed=1))
    assert len({observation.tobytes() for observation in observations}) == 4


def test_keep_pace_reward_is_highest_at_the_speed_of_the_traffic():
    env = rlhf.make_env("enduro-keep-pace")
    env.reset(seed=0)
    ale = env.unwrapped.ale
    initial_state = ale.cloneState()

    def measure_pace(throttle_steps):
        """Return the reward, and how many positions the nearest car takes in 4 steps."""
        ale.restoreState(initial_state)
        for step in range(throttle_steps + 8):
            env.step(int(step < throttle_steps))
        reward = env.step(0)[1]
        return reward, len({env.step(0) and int(ale.getRAM()[59]) for _ in range(4)})

    rewards, position_counts = zip(*map(measure_pace, range(10, 28)), strict=True)
    assert max(rewards) == 0 and position_counts[rewards.index(0)] == 1
    assert max(rewards[0], rewards[-1]) < -0.2 and position_counts[0] == position_counts[-1] == 4


def test_clip_encoding_is_lossless_and_compressed():
    clip = collect_rollout("seaquest", 200, action_count=18).recorded[-25:, 0]
    data = encode_clip(clip, "screens")
    decoded = decode_clip(data)
    for name, expected in clip.arrays.items():
        np.testing.assert_array_equal(decoded.arrays[name], expected, strict=True)
    assert len(data) < 30_000 < clip.render_states[0].nbytes
