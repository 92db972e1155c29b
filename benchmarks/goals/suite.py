"""The goals, and their split into a tuning half and a reporting half.

A script takes the same arguments as those of `rlhf.envs.mujoco.rewards`, and uses only what a clip
shows. Defaults may never be tuned on the reporting half.
"""

from dataclasses import replace

import numpy as np

from rlhf.envs.registry import TASKS

_SPLIT_SEED = 0
_X, _HEIGHT, _PITCH = 0, 1, 2  # the root joints of a planar robot; a positive pitch is nose down


def score_proximity(value, target, width):
    """Return 1 at `target`, and 0.5 at a distance of `width`."""
    return 1 / (1 + ((value - target) / width) ** 2)


def score_ramp(value, low, high):
    return ((value - low) / (high - low)).clip(0, 1)


def score_standing(state):
    return score_ramp(state.qpos[..., _HEIGHT], 0.4, 1.0) * score_pitch(state, 0, 0.8)


def score_pitch(state, target, width):
    error = (state.qpos[..., _PITCH] - target + np.pi) % (2 * np.pi) - np.pi
    return score_proximity(error, 0, width)


def score_ant_upright(state):
    return score_ramp(1 - 2 * (state.qpos[..., 4:6] ** 2).sum(-1), 0, 0.9)


def score_steady_hop(state, rates):
    return score_standing(state) * score_proximity(rates[..., _X], 1, 0.4)


def score_backward_hop(state, rates):
    return score_standing(state) * score_ramp(-rates[..., _X], -0.3, 2)


def score_jump(state, rates):
    clearance = state.compute_clearances().min(-1).clip(0, 0.6)
    return 4 * clearance + 0.3 * score_standing(state) - 0.2 * np.abs(rates[..., _X])


def score_crouch(state, rates):
    return score_proximity(state.qpos[..., _HEIGHT], 0.85, 0.12) * score_pitch(state, 0, 0.5)


def score_stroll(state, rates):
    return score_standing(state) * score_proximity(rates[..., _X], 1.5, 0.6)


def score_one_leg(state, rates):
    feet = state.compute_clearances()[..., [3, 6]]
    lift = score_ramp(feet.max(-1), -0.1, 0.6) * score_proximity(feet.min(-1), 0, 0.1)
    return score_standing(state) * lift


def score_splits(state, rates):
    separation = np.abs(state.qpos[..., 3] - state.qpos[..., 6])
    return np.minimum(score_ramp(separation, 0, 2), score_pitch(state, 0, 0.7))


def score_squats(state, rates):
    motion = score_ramp(np.abs(rates[..., _HEIGHT]), -0.2, 1.2)
    return score_standing(state) * motion * score_proximity(rates[..., _X], 0, 1)


def score_jog(state, rates):
    return -np.abs(rates[..., _X] - 3) + score_pitch(state, 0, 0.5)


def score_rearing(state, rates):
    return score_pitch(state, -1.2, 0.4) * score_ramp(state.qpos[..., _HEIGHT], -0.4, 0.2)


def score_front_leg_walk(state, rates):
    lift = score_ramp(state.compute_clearances()[..., [0, 2, 3, 4]].min(-1), -0.05, 0.4)
    return lift * score_ramp(rates[..., _X], -1, 2) * score_pitch(state, 0.5, 1.2)


def score_rocking(state, rates):
    motion = score_ramp(np.abs(rates[..., _PITCH]), 0, 4)
    return motion * score_proximity(rates[..., _X], 0, 1) * score_pitch(state, 0, 1)


def score_pirouette(state, rates):
    speed = np.linalg.norm(rates[..., :2], axis=-1)
    return score_ant_upright(state) * score_proximity(state.qvel[..., 5], 3, 1.5) - 0.1 * speed


def score_crawl(state, rates):
    is_low = score_proximity(state.qpos[..., 2], 0.38, 0.15)
    return score_ant_upright(state) * is_low * score_ramp(-rates[..., _X], -0.3, 1.5)


def score_zigzag(state, rates):
    return -np.hypot(state.qpos[..., 3] - 1, state.qpos[..., 4] + 1)


def score_turning(state, rates):
    return rates[..., 2:].cumsum(-1).mean(-1)


def score_sweep(state, rates):
    return score_proximity(rates[..., 0], 5, 2.5) * score_proximity(state.qpos[..., 1], 0, 0.7)


def score_mirroring(state, rates):
    return -np.linalg.norm(state.xpos[..., -2, :2] + state.xpos[..., -1, :2], axis=-1)


def score_belly_crawl(state, rates):
    return (
        score_proximity(state.qpos[..., _HEIGHT], -0.35, 0.12)
        * score_ramp(-rates[..., _X], -0.5, 1.5)
        * score_pitch(state, 0, 0.8)
    )


def score_pronk(state, rates):
    return (
        score_ramp(state.compute_clearances().min(-1), -0.05, 0.4)
        * score_pitch(state, 0, 0.6)
        * score_proximity(rates[..., _X], 0, 1.5)
    )


def score_paw(state, rates):
    return (
        score_ramp(state.compute_clearances()[..., 7], -0.05, 0.5)
        * score_proximity(rates[..., _X], 0, 0.7)
        * score_pitch(state, -0.3, 0.8)
    )


def score_wave(state, rates):
    return (
        score_ramp(np.abs(rates[..., 1]), 0, 10)
        * score_proximity(state.qpos[..., 1], 0, 1.5)
        * score_proximity(np.cos(state.qpos[..., 0]), -1, 0.5)
    )


def score_pointing(state, rates):
    tip, target = state.xpos[..., -2, :2], state.xpos[..., -1, :2]
    return (tip * target).sum(-1) / np.linalg.norm(target, axis=-1)


def score_reverse(state, rates):
    return -rates[..., 0] - 0.5 * np.abs(rates[..., 1])


def score_kneeling(state, rates):
    return (
        score_proximity(state.qpos[..., _HEIGHT], 0.7, 0.15)
        * score_pitch(state, 0, 0.5)
        * score_ramp(rates[..., _X], -0.5, 1)
    )


def score_bow(state, rates):
    return score_pitch(state, 1.2, 0.5) * score_ramp(state.qpos[..., _HEIGHT], 0.4, 1.0)


_GOALS_BY_ROBOT = {
    "hopper": {
        "steady": ("Hop to the right at a steady 1 m/s.", score_steady_hop),
        "backward": ("Hop to the left, staying upright.", score_backward_hop),
        "jump": ("Jump on the spot, high and often.", score_jump),
        "crouch": ("Hold a half squat, with the torso vertical.", score_crouch),
    },
    "walker": {
        "stroll": ("Walk upright at 1.5 m/s.", score_stroll),
        "one-leg": ("Stand on one leg, with the other foot raised high.", score_one_leg),
        "splits": ("Spread the legs wide, with the torso vertical.", score_splits),
        "squats": ("Bob up and down on the spot, upright.", score_squats),
    },
    "cheetah": {
        "jog": ("Jog level at 3 m/s.", score_jog),
        "rear": ("Rear up on the back leg, and stay there.", score_rearing),
        "front-leg": ("Move to the right with the back leg held high.", score_front_leg_walk),
        "rock": ("Rock nose up and nose down on the spot.", score_rocking),
    },
    "ant": {
        "pirouette": ("Turn anticlockwise on the spot, once in 2 s.", score_pirouette),
        "crawl": ("Crawl to the left, keeping low.", score_crawl),
    },
    "swimmer": {
        "zigzag": ("Hold a Z shape.", score_zigzag),
        "turn": ("Keep turning anticlockwise.", score_turning),
    },
    "reacher": {
        "sweep": ("Sweep the straight arm anticlockwise, once in 1.25 s.", score_sweep),
        "mirror": ("Put the tip opposite the red dot, across the center.", score_mirroring),
    },
}

# Further tuning goals. They take no part in the split.
_TUNING_GOALS_BY_ROBOT = {
    "walker": {
        "kneel": ("Move to the right on the knees, with the torso vertical.", score_kneeling),
        "bow": ("Stand and bow deeply.", score_bow),
    },
    "cheetah": {
        "creep": ("Creep to the left, low and level.", score_belly_crawl),
        "pronk": ("Jump on the spot with both feet, staying level.", score_pronk),
        "paw": ("Stay in place, with the front foot raised high.", score_paw),
    },
    "swimmer": {"reverse": ("Swim straight to the left.", score_reverse)},
    "reacher": {
        "wave": ("Point the upper arm left, and wave the forearm.", score_wave),
        "point": ("Stretch the arm toward the red dot.", score_pointing),
    },
}

GOALS = {
    f"{robot}-{name}": replace(TASKS[robot], name=f"{robot}-{name}", goal=goal, script=script)
    for robot, goals in [*_GOALS_BY_ROBOT.items(), *_TUNING_GOALS_BY_ROBOT.items()]
    for name, (goal, script) in goals.items()
}


def split_goals():
    """Return the names in each half. Each robot's goals are shuffled and divided evenly."""
    random, halves = np.random.default_rng(_SPLIT_SEED), {"tuning": [], "reporting": []}
    for robot, goals in _GOALS_BY_ROBOT.items():
        names = [f"{robot}-{name}" for name in random.permutation(list(goals))]
        halves["tuning"] += names[::2]
        halves["reporting"] += names[1::2]
    for robot, goals in _TUNING_GOALS_BY_ROBOT.items():
        halves["tuning"] += [f"{robot}-{name}" for name in goals]
    return halves
