import numpy as np
import pytest

import rlhf
from rlhf.envs.atari.presets import ATARI_TASKS
from rlhf.envs.atari.rendering import enlarge_small_sprites
from tests.support.video import decode_video


@pytest.mark.parametrize("task", ATARI_TASKS, ids=lambda task: task.name)
def test_video_matches_the_screens_in_color_and_duration(task):
    env, screens = task.make_env(), []
    env.reset(seed=0), env.action_space.seed(0)
    for step in range(210):
        env.step(env.action_space.sample())
        if step >= 200:
            screens.append(env.get_render_state())
    frames, seconds = decode_video(task.make_renderer().render_video(screens))
    assert seconds == pytest.approx(10 * 4 / 60, abs=0.005)
    assert np.ptp(screens, axis=-1).max() > 80
    errors = np.abs(frames - np.array([*task.make_renderer().render_frames(screens)]))
    assert errors.mean() < 3
    is_large = errors > 50  # at a blurred edge or a missing sprite
    assert (is_large[..., 0] | is_large[..., 1] | is_large[..., 2]).mean() < 1e-3


def test_render_state_keeps_flickering_space_invaders_shots():
    env, shot_level = rlhf.make_env("spaceinvaders"), 142
    env.reset(seed=0)
    screen_pixel_count = rendered_pixel_count = 0
    for _ in range(300):
        env.step(1)
        screen_pixel_count += (env.unwrapped.ale.getScreenRGB() == shot_level).all(-1).sum()
        rendered_pixel_count += (env.get_render_state() == shot_level).all(-1).sum()
    assert rendered_pixel_count > 1.3 * screen_pixel_count > 0


def test_ball_is_enlarged_in_a_copy_and_the_paddle_is_not():
    screen = np.full((160, 160, 3), 70, np.uint8)
    screen[80:84, 80:82], screen[20:36, 140:144] = 236, 92
    enlarged = enlarge_small_sprites(screen)[..., 0]
    assert (enlarged == 236).sum() == 8 * 4 and (screen[..., 0] == 236).sum() == 4 * 2
    assert (enlarged == 92).sum() == 16 * 4
