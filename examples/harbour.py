"""A boat that should moor at a buoy, and not run aground."""

import gymnasium as gym
import numpy as np


class Harbour(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, render_mode=None, current=0.001):
        self.render_mode, self.current = render_mode, current
        plane = gym.spaces.Box(-2, 2, (2,))
        self.observation_space = gym.spaces.Dict(boat=plane, speed=plane, buoy=plane)
        self.action_space = gym.spaces.MultiDiscrete([3, 3], start=[-1, -1])  # thrust on each axis

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.boat, self.buoy = self.np_random.uniform(-0.7, 0.7, (2, 2)).astype(np.float32)
        self.speed = np.zeros(2, dtype=np.float32)
        return self.observe(), {}

    def step(self, action):
        self.speed = np.float32(0.95 * self.speed + 0.008 * action + [self.current, 0])
        self.boat = self.boat + self.speed
        aground = abs(self.boat).max() > 1
        nearness = np.exp(-3 * np.linalg.norm(self.boat - self.buoy))
        return self.observe(), float(nearness), bool(aground), False, {}

    def observe(self):
        return {"boat": self.boat, "speed": self.speed, "buoy": self.buoy}

    def render(self):
        picture = np.full((220, 220, 3), (190, 220, 240), dtype=np.uint8)
        for place, size, colour in (self.buoy, 7, (220, 50, 40)), (self.boat, 4, (20, 30, 60)):
            x, y = (110 + 100 * place.clip(-1, 1)).astype(int)
            picture[y - size : y + size, x - size : x + size] = colour
        return picture


gym.register("Harbour-v0", Harbour, max_episode_steps=120)
