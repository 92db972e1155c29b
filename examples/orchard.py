"""Catching apples, from pixels alone."""

import gymnasium as gym
import numpy as np

HEIGHT, WIDTH = 60, 90


class Orchard(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, 255, (HEIGHT, WIDTH, 3), np.uint8)

    def __init__(self, render_mode=None):
        self.render_mode, self.action_space = render_mode, gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.basket = WIDTH // 2
        self.drop()
        return self.render(), {}

    def drop(self):
        self.row, self.column = 0, self.np_random.integers(5, WIDTH - 5)

    def step(self, action):
        self.basket = min(max(self.basket + 7 * (action - 1), 9), WIDTH - 9)
        if self.row >= HEIGHT - 12:
            self.drop()
        self.row += 4
        caught = self.row >= HEIGHT - 12 and abs(self.column - self.basket) <= 9
        return self.render(), float(caught), False, False, {}

    def render(self):
        picture = np.full((HEIGHT, WIDTH, 3), (205, 230, 205), dtype=np.uint8)
        picture[-7:, self.basket - 9 : self.basket + 9] = 120, 80, 30
        picture[self.row : self.row + 6, self.column - 3 : self.column + 3] = 210, 30, 30
        return picture


gym.register("Orchard-v0", Orchard, max_episode_steps=240)  # 20 apples
