import numpy as np
import pytest

from rlhf.envs.atari.view import View


@pytest.mark.parametrize("screen_index", [0, 1])
@pytest.mark.parametrize(("sprite_level", "background_level"), [(200, 30), (30, 200)])
def test_merge_keeps_a_sprite_from_either_screen(screen_index, sprite_level, background_level):
    screens = np.full((2, 208, 160), background_level, dtype=np.uint8)
    screens[screen_index, 100:104, 50] = sprite_level
    merged = View().merge_screens(screens, screens[..., None].repeat(3, axis=-1))
    assert (merged[..., 0] == screens[screen_index]).all()


def test_preprocessing_averages_each_2x2_block():
    screens = np.random.default_rng(0).integers(256, size=(3, 210, 160), dtype=np.uint8)
    expected = screens[:, 10:42].reshape(3, 16, 2, 80, 2).mean((2, 4))
    np.testing.assert_allclose(View(10, 45).preprocess_screens(screens), expected, atol=3)
