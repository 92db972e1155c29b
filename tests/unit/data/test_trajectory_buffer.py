import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rlhf.core.transitions import Transitions
from rlhf.data.trajectory_buffer import TrajectoryBuffer


@given(st.integers(1, 9), st.integers(0, 6), st.integers(1, 70), st.integers(1, 80))
def test_clips_are_recent_contiguous_and_within_one_episode(
    clip_steps, extra_steps, rollout_steps, capacity
):
    """Each observation is a step counter, with a different offset in each environment."""
    episode_steps, step = clip_steps + extra_steps, 0
    env_offset = 1000 * episode_steps
    buffer = TrajectoryBuffer(capacity, 0, clip_steps, np.random.default_rng(0))
    while not buffer.is_ready or step < 100:
        counter = np.arange(step, step + rollout_steps)[:, None] + env_offset * np.arange(2)
        rollout = Transitions.create(counter, counter, counter, np.zeros(counter.shape, dtype=bool))
        buffer.add_rollout(rollout.replace_arrays(truncated=(counter + 1) % episode_steps == 0))
        step += rollout_steps

    counters = buffer.get_transitions(buffer.sample_pairs(50)).observations
    assert counters.shape == (50, 2, clip_steps)
    assert (np.diff(counters) == 1).all()
    assert (counters[..., 0] // episode_steps == counters[..., -1] // episode_steps).all()
    assert (counters[:, 0, 0] != counters[:, 1, 0]).all()
    for sample in counters, buffer.get_transitions(buffer.sample_steps(50)).observations:
        assert (sample % env_offset >= step - max(capacity, 4 * clip_steps)).all()
