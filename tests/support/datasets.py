"""Recording small Minari datasets."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage


class SliderEnv(gym.Env):
    """A point on a line, rewarded for nearing 1. Its frames' brightness shows its position."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012
    observation_space, action_space = gym.spaces.Box(-3, 3, (2,)), gym.spaces.Box(0, 4, (1,))

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-2, 2, 2).astype(np.float32)
        return self.state.copy(), {}

    def step(self, action):
        self.state[0] = np.clip(self.state[0] + 0.2 * (action[0] - 2), -3, 3)
        return self.state.copy(), -abs(float(self.state[0]) - 1), False, False, {}

    def render(self):
        return draw_slider(self.state[0])


gym.register("Slider-v0", SliderEnv, max_episode_steps=30)
SLIDER = f"{__name__}:Slider-v0"


class SliderExpert:
    def predict(self, observation, deterministic=True):
        return np.clip(2 + 3 * (1 - observation[..., :1]), 0, 4), None


def draw_slider(position):
    return np.full((32, 32, 3), round(128 + 40 * float(position)), np.uint8)


def record_dataset(name="logs-v0", env=None, policy=None, episode_count=40, **options):
    """Write a dataset into the working directory, and return its path.

    `options` are `with_images`, in the infos; `with_rewards`; `with_spec`; and `edit`, which
    returns changed fields for an episode's buffer.
    """
    env, buffers = env or gym.make("Slider-v0"), []
    env.action_space.seed(0)
    for seed in range(episode_count):
        observations, rows, done = [env.reset(seed=seed)[0]], [], False
        while not done:
            action = policy.predict(observations[-1])[0] if policy else env.action_space.sample()
            observation, reward, terminated, truncated, _ = env.step(action)
            observations.append(observation)
            rows.append((action, reward * options.get("with_rewards", True), terminated, truncated))
            done = terminated or truncated
        actions, *columns = map(list, zip(*rows, strict=True))
        infos = None
        if options.get("with_images"):
            infos = {"camera": np.stack([draw_slider(each[0]) for each in observations])}
        batches = _stack(env.observation_space, observations), _stack(env.action_space, actions)
        buffers.append(EpisodeBuffer(seed, seed, None, *batches, *columns, infos))
    buffers = [replace(each, **options.get("edit", lambda _: {})(each)) for each in buffers]
    (path := Path(name).absolute()).mkdir()
    spec = env.spec if options.get("with_spec") else None
    storage = MinariStorage.new(path / "data", env.observation_space, env.action_space, spec)
    storage.update_metadata({"dataset_id": name, "minari_version": version("minari")})
    storage.update_episodes(buffers)
    return path


def _stack(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))
