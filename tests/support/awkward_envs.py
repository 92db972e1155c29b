"""Environments with the habits that users' own have. Workers import this, so it stays light."""

import ctypes
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIMULATOR = {"position": 0.0, "connections": 0, "log": []}
PHYSICS = {"offset": 0}


class Walk(gym.Env):
    """A point moves by its action. Its frame shows its position, and a color drawn at reset."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    _max_episode_steps = 20

    def __init__(self, render_mode=None):
        self.render_mode, self.total_steps = render_mode, 0
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.color = self.draw_position(), self.np_random.integers(200)
        return self.get_observation(), {}

    def step(self, action):
        self.total_steps += 1
        self.position += float(action[0])
        return self.get_observation(), -abs(self.position), False, False, {"color": self.color}

    def render(self):
        return draw_frame(self.position, self.color)

    def draw_position(self):
        return self.np_random.uniform(-1, 1)

    def get_observation(self):
        return np.array([self.position])


def draw_frame(position, color):
    frame = np.full((6, 50, 3), color, dtype=np.uint8)
    frame[:, int(np.float32(position) + 25)] = 255
    return frame


class GlobalState(Walk):
    position = property(
        lambda _: SIMULATOR["position"], lambda _, value: SIMULATOR.update(position=value)
    )


class LatentGlobalState(Walk):
    """Its copies share a list, which affects nothing during a short trial."""

    def step(self, action):
        SIMULATOR["log"].append(0)
        return super().step(action)


class OnePerProcess(GlobalState):
    """Even a closed one keeps its connection."""

    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        SIMULATOR["connections"] += 1
        if SIMULATOR["connections"] > 1:
            raise RuntimeError("already connected")


class OnePerMachine(Walk):
    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        Path("simulator.lock").touch(exist_ok=False)

    def close(self):
        Path("simulator.lock").unlink()


class SharedServer(Walk):
    position = property(
        lambda _: float(Path("position.txt").read_text()),
        lambda _, value: Path("position.txt").write_text(repr(float(value))),
    )


class Configured(OnePerProcess):
    scale = 1

    def draw_position(self):
        return self.scale * PHYSICS["offset"]


class GlobalGenerator(Walk):
    def draw_position(self):
        return np.random.uniform(-1, 1)


class Unseedable(Walk):
    def draw_position(self):
        return np.random.default_rng().uniform(-1, 1)


class ReusedBuffer(Walk):
    """All copies return one array, and each step also overwrites its action."""

    buffer = np.zeros(1)

    def step(self, action):
        result = super().step(action)
        action *= 0
        return result

    def get_observation(self):
        self.buffer[0] = self.position
        return self.buffer


class HiddenRandomness(Walk):
    """Only its frames show what an unseeded generator drew."""

    def reset(self, **arguments):
        result = super().reset(**arguments)
        self.color = 100 * np.random.default_rng().integers(2, size=3)
        return result


class Trail(Walk):
    """Each frame shows how many have been rendered in its episode."""

    def reset(self, **arguments):
        self.frame_count = 0
        return super().reset(**arguments)

    def render(self):
        self.frame_count += 1
        return draw_frame(self.position, 10 * self.frame_count)


class LateRepaint(Walk):
    """Its frames change once it has taken more steps than any trial does."""

    def render(self):
        return draw_frame(self.position, self.color if self.total_steps < 400 else 222)


class OldStyle(Walk):
    def __init__(self):
        super().__init__()

    def reset(self):
        return super().reset()

    def render(self, mode="human"):
        return super().render() if mode == "rgb_array" else None


class CountedRender(Walk):
    def render(self):
        with Path("renders.txt").open("a") as file:
            file.write(".")
        return super().render()


class Sleepy(Walk):
    def step(self, action):
        time.sleep(0.02)
        return super().step(action)


class Faulty(Walk):
    """While the file "fault" exists, the first copy to take 200 steps removes it and fails."""

    def step(self, action):
        if self.total_steps == 200 and (path := Path("fault")).exists():
            fault = path.read_text()
            path.unlink()
            run_solver(fault)
        return super().step(action)


def run_solver(fault):
    {
        "exception": lambda: 1 / 0,
        "segfault": lambda: ctypes.string_at(0),
        "exit": lambda: os._exit(3),
        "hang": lambda: time.sleep(1000),
        "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    }[fault]()


class Target(gym.Env):
    """The reward is -|decode(action) - target|, for a new target in [-1, 1] at each step."""

    _max_episode_steps = 10

    def __init__(self, observation_space, action_space, encode, decode):
        self.observation_space, self.action_space = observation_space, action_space
        self.encode, self.decode = encode, decode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw_target(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = -abs(self.decode(action) - self.target)
        return self.draw_target(), reward, False, False, {}

    def draw_target(self):
        self.target = self.np_random.uniform(-1, 1)
        return self.encode(self.target)


class Masked(gym.Env):
    """One choice of each group is forbidden at each step, and taking it raises."""

    _max_episode_steps = 10

    def __init__(self, action_space, counts, source):
        self.action_space, self.counts, self.source = action_space, counts, source
        self.observation_space = spaces.Dict(time=spaces.Box(0, 99, (1,)))
        if source == "observation":
            self.observation_space["action_mask"] = spaces.MultiBinary(sum(counts))
        if source == "method":
            self.action_masks = lambda: self.mask.tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw_mask()

    def step(self, action):
        assert (np.ravel(action) != self.forbidden).all(), "a masked action was taken"
        observation, info = self.draw_mask()
        return observation, float(np.sum(action)), False, False, info

    def draw_mask(self):
        self.forbidden = self.np_random.integers(self.counts)
        groups = zip(self.counts, self.forbidden, strict=True)
        self.mask = np.concatenate([np.arange(count) != index for count, index in groups])
        entry = {"action_mask": self.mask.astype(np.int8)}
        observation = {"time": np.zeros(1, np.float32), **entry}
        if self.source != "observation":
            del observation["action_mask"]
        return observation, entry if self.source == "info" else {}


class Playback(gym.Env):
    """It gives `observations` in order, and its reward is the step's number."""

    def __init__(self, observation_space, action_space, observations):
        self.observation_space, self.action_space = observation_space, action_space
        self.observations = observations

    def reset(self, seed=None):
        self.index = 0
        return self.observations[0], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.index += 1
        terminated = self.index == len(self.observations) - 1
        return self.observations[self.index], self.index, terminated, False, {}


class MovedGoal(gym.Env):
    """A MuJoCo model whose goal is put in place only by `render`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    _max_episode_steps = 10

    def __init__(self, render_mode=None):
        import mujoco

        self.mujoco, self.render_mode, self.renderer = mujoco, render_mode, None
        self.observation_space, self.action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)
        self.model = mujoco.MjModel.from_xml_string(
            """<mujoco><visual><quality shadowsize="0" offsamples="0"/></visual><worldbody>
            <camera pos="0 0 3"/><site size=".2" rgba="1 0 0 1"/></worldbody></mujoco>"""
        )
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = np.float32([self.np_random.choice([-0.8, 0.8])])
        return self.goal, {}

    def step(self, action):
        return self.goal, 0.0, False, False, {}

    def render(self):
        self.model.site_pos[0, 0], self.model.site_sameframe[0] = self.goal[0], 0
        self.mujoco.mj_forward(self.model, self.data)
        self.renderer = self.renderer or self.mujoco.Renderer(self.model, 32, 32)
        self.renderer.update_scene(self.data, 0)
        return self.renderer.render()


def make_pixel_pendulum():
    env = gym.make("InvertedPendulum-v5", render_mode="rgb_array", width=24, height=24)
    quality = env.unwrapped.model.vis.quality
    quality.shadowsize = quality.offsamples = 0
    return gym.wrappers.AddRenderObservation(env)


def fill_table(target):
    return np.column_stack([np.full(16, target), np.zeros((16, 14)), np.full(16, 1e6 + target)])


class Lenient(gym.Env):
    """It breaks each of Gymnasium's conventions that stable-baselines3 does not need."""

    observation_space = spaces.Dict(
        scalar=spaces.Box(-1, 1, (1,)), row=spaces.Box(0, 9, (2,)), n=spaces.Discrete(9)
    )
    action_space = spaces.Discrete(3, start=1)

    def reset(self, seed=None):
        return [{"scalar": 0.5, "row": [[1, 2]], "n": np.array([3]), "extra": None}, None]

    def step(self, action):
        observation = self.reset()[0] | {"n": action.item()}
        return observation, np.float32([action]), np.array([action == 3]), 0, {"f": lambda: 0}


def make_normalized():
    env = Target(
        spaces.Box(90, 110, (1,)),
        spaces.Box(-1, 1, (1,)),
        lambda x: np.float32([100 + 10 * x]),
        sum,
    )
    return gym.wrappers.NormalizeObservation(env)


class Inverted(gym.Wrapper):
    def render(self):
        return 255 - self.env.render()
