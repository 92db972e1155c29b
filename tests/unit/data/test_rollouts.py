import gymnasium as gym
import numpy as np

from rlhf.data.rollouts import RolloutSource
from rlhf.envs.spaces import SpaceAdapter


class CounterEnv(gym.Env):
    """It observes its step count, rewards the action, and terminates on action 1 at step 2."""

    observation_space = gym.spaces.Box(0, 9, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return np.zeros(1, dtype=np.float32), {}

    def step(self, action):
        self.step_count += 1
        terminated = bool(action == 1 and self.step_count == 2)
        return np.float32([self.step_count]), float(action), terminated, self.step_count == 3, {}


def test_gymnasium_sync_vector_env_is_a_valid_source():
    env = gym.vector.SyncVectorEnv(
        [CounterEnv] * 2, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
    )
    spaces = SpaceAdapter(env.single_observation_space, env.single_action_space)
    source = RolloutSource(env, spaces, rollout_steps=4, recorded_count=1, seed=0)
    steps, recorded = source.collect_rollout(lambda _: np.array([0, 1]))

    assert steps.observations[..., 0].T.tolist() == [[0, 1, 2, 0], [0, 1, 0, 1]]
    assert steps.next_observations[..., 0].T.tolist() == [[1, 2, 3, 1], [1, 2, 1, 2]]
    assert np.argwhere(steps.truncated).tolist() == [[2, 0]]
    assert np.argwhere(steps.terminated).tolist() == [[1, 1], [3, 1]]
    assert steps.actions.tolist() == steps.true_rewards.tolist() == [[0, 1]] * 4
    assert recorded.observations.shape == (4, 1, 1) and recorded.render_states is None
    assert source.step == 8
    assert source.statistics.compute_means() == (1, 2.5)  # of the last two episodes
