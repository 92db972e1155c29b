"""Rendering clips of custom environments."""

from pathlib import Path

import pytest

from rlhf.config.tasks import find_task
from tests.support.http_client import HttpClient
from tests.support.polling import wait_until
from tests.support.settings import format_flags
from tests.support.toy_envs import (
    SMALL_SETTINGS,
    copy_examples,
)
from tests.support.video import decode_video


def test_human_rates_module_from_working_directory_and_terminations_are_dimmed(start_command):
    copy_examples()
    Path("fast.toml").write_text('env = "harbour:Harbour-v0"\narguments = {current = 0.03}')
    flags = (
        *format_flags(SMALL_SETTINGS | {"labels": 3}),
        "--no-browser",
        "--port=0",
        "--goal=Moor <here>.",
    )
    client = HttpClient(start_command("train", "fast.toml", *flags).link)
    assert b"Moor &lt;here&gt;." in client.get(".")
    for _ in range(3):
        pair = wait_until(lambda: client.post("state")["pairs"])[0]
        frames, seconds = decode_video(client.get(pair["left"]))
        assert seconds == pytest.approx(1.5, abs=0.1)
        assert frames[-1].mean() < 0.85 * frames[0].mean()
        client.submit_answer(pair, "left", 1)
    assert b"ftyp" in client.get(wait_until(lambda: client.post("state")["result"]))


def test_camera_tracks_mujoco_model_that_has_no_render():
    Path("cart.xml").write_text(
        """<mujoco><worldbody><light pos="0 0 3" directional="true"/>
        <body><joint name="x" type="slide" axis="1 0 0"/><geom size=".3" rgba="1 0 0 1"/>
          <camera name="track" mode="trackcom" pos="0 -3 0" xyaxes="1 0 0 0 0 1"/>
          <body><joint axis="0 1 0"/><geom size=".05" pos="0 0 .4"/></body></body>
        </worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>"""
    )
    Path("cart.py").write_text(
        """import gymnasium as gym, mujoco
class Cart(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)
    def __init__(self):
        self.model = mujoco.MjModel.from_xml_path("cart.xml")
        self.data = mujoco.MjData(self.model)
    def reset(self, seed=None):
        self.data.qpos[0] = 50
        mujoco.mj_forward(self.model, self.data)
        return 0, {}
    def step(self, action):
        return 0, 0, False, False, {}"""
    )
    Path("cart.toml").write_text('factory = "cart:Cart"')
    task = find_task("cart.toml")
    with task.make_env(record=True) as env:
        env.reset(seed=0)
        [frame], _ = decode_video(task.make_renderer().render_video([env.get_render_state()]))
    assert (frame[..., 0] > frame[..., 1] + 40).mean() > 0.01
