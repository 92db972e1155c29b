"""The Atari presets. To add one, append an entry to `ATARI_TASKS`."""

from dataclasses import replace

from rlhf.core.transitions import Array
from rlhf.envs.atari.task import AtariTask
from rlhf.envs.atari.view import Mask, View

_SETTINGS = {
    "labels": 5500,
    "steps": 800_000,
    "select": "eventful",
    "clip_seconds": 25 / 15,
    "recent_steps": 4096,
    "first_steps": 4096,
    "warmup": 0.04,
    "rounds": 120,
    "fit_updates": 16,
    "fit_batch": 16,
    "first_fit": 16,
    "fit_rate": 4e-3,
    "length_power": 0.0,
    "l2": 1e-4,
    "reward_spread": 0.1,
    "envs": 16,
    "rollout_steps": 64,
    "learning_rate": 1e-3,
    "minibatch": 256,
    "epochs": 3,
    "ppo_clip": 0.15,
    "gamma": 0.99,
    "entropy": 0.01,
    "width": 256,
}

_SPEED_ADDRESS = 22  # where Enduro keeps the car's speed in the console's RAM
_TRAFFIC_SPEED = 24  # the value at that address that equals the other cars' speed


def _compute_pace_reward(ram: Array) -> float:
    return -abs(int(ram[_SPEED_ADDRESS]) - _TRAFFIC_SPEED) / _TRAFFIC_SPEED


_ENDURO = AtariTask(
    name="enduro",
    goal="Drive fast and overtake as many cars as possible, without hitting them.",
    advice=(
        "You are the car at the bottom. Prefer the clip in which it passes more cars.",
        "Answer “equally good” if no car passes or is passed in either.",
    ),
    env_id="ALE/Enduro-v5",
    view=View(43, 155),
    default_settings=_SETTINGS,
)

ATARI_TASKS = [
    AtariTask(
        name="beamrider",
        goal="Shoot the white saucers, and keep the yellow ship from being hit.",
        advice=(
            "Prefer the clip in which more white saucers are shot. Being hit is worst.",
            "Answer “equally good” if nothing is hit in either.",
        ),
        env_id="ALE/BeamRider-v5",
        # Masks the enemy counter, but not the torpedo counter in the same rows.
        view=View(30, 182, (Mask((30, 41), (8, 80)),)),
        default_settings=_SETTINGS,
    ),
    AtariTask(
        name="breakout",
        goal="Bounce the ball off the paddle to break bricks. Do not let it fall.",
        advice=(
            "Prefer the clip in which more bricks break, or else the ball is returned.",
            "Answer “equally good” if the ball only travels, or is missed, in both.",
        ),
        env_id="ALE/Breakout-v5",
        has_small_sprites=True,
        view=View(28, 196),
        death_penalty=0,  # or the optimal policy would never serve
        default_settings=_SETTINGS,
    ),
    AtariTask(
        name="pong",
        goal="Play the green paddle, on the right. Get the ball past the other, and never miss it.",
        advice=(
            "A ball that leaves on the left is best, and one that leaves on the right is worst.",
            "Answer “equally good” if no ball gets past, or the same happens in both.",
        ),
        env_id="ALE/Pong-v5",
        has_small_sprites=True,
        view=View(34, 194),
        default_settings={
            **_SETTINGS,
            "labels": 600,
            "steps": 750_000,
            "warmup": 0.4,
            "rounds": 80,
        },
    ),
    AtariTask(
        name="qbert",
        goal="Hop on cubes to change their colour. Avoid balls and the snake, and do not fall off.",
        advice=(
            "Prefer the clip in which more cubes change colour. Falling or being caught is worst.",
            "Answer “equally good” if nothing changes in either.",
        ),
        env_id="ALE/Qbert-v5",
        view=View(14, 206, (Mask((14, 30), (32, 73)),)),
        default_settings=_SETTINGS,
    ),
    AtariTask(
        name="seaquest",
        goal="Shoot sharks and submarines, collect divers, and surface before the oxygen runs out.",
        advice=(
            "You are the yellow submarine. Prefer more enemies shot; being destroyed is worst.",
            "Answer “equally good” if nothing is hit or collected in either.",
        ),
        env_id="ALE/Seaquest-v5",
        has_small_sprites=True,
        view=View(44, 188),
        default_settings=_SETTINGS,
    ),
    AtariTask(
        name="spaceinvaders",
        goal="Shoot the aliens with the green cannon, and dodge their fire.",
        advice=(
            "Prefer the clip in which more aliens are shot. Losing the cannon is worst.",
            "Answer “equally good” if nothing is hit in either.",
        ),
        env_id="ALE/SpaceInvaders-v5",
        has_small_sprites=True,
        # Masked by gray level: the saucer overlaps the score, and the cannon the life counter.
        view=View(
            6,
            198,
            (Mask((10, 20), (0, 160), gray_levels=(98, 133)), Mask((185, 195), (80, 100), (133,))),
        ),
        default_settings=_SETTINGS,
    ),
    _ENDURO,
    replace(
        _ENDURO,
        name="enduro-keep-pace",
        goal="Drive level with the other cars: neither pass them, nor let them pass.",
        advice=(
            "You are the car at the bottom. Prefer the clip in which other cars move least.",
            "Answer “equally good” if they drift as fast in both, or the road is empty.",
        ),
        script=_compute_pace_reward,
    ),
]


def make_unmasked_task(env_id: str) -> AtariTask:
    """Return the task of a game that has no preset."""
    name = env_id.removeprefix("ALE/").rpartition("-v")[0]
    return AtariTask(
        name=env_id,
        goal=f"Play {name} well.",
        env_id=env_id,
        view=View(),
        default_settings=_SETTINGS,
        warning_message=f"There is no score mask for {env_id}: the agent, the reward ensemble "
        "and the rater can all read its score from the screen.",
    )
