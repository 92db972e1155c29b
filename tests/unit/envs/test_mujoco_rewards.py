from functools import cache

import mujoco
import numpy as np
import pytest

import rlhf
from rlhf.envs.mujoco.state import State
from rlhf.envs.registry import TASKS
from tests.support.flips import summarize_flips


@cache
def load_model(name):
    return rlhf.make_env(name).unwrapped.model


def compute_reward(name, velocities, **positions):
    """Return the task's scripted reward in its initial pose, with the named joints changed."""
    data = mujoco.MjData(model := load_model(name))
    for joint, position in positions.items():
        data.joint(joint).qpos = position
    mujoco.mj_forward(model, data)
    rates = np.zeros(model.nq)
    for joint, velocity in velocities.items():
        rates[model.joint(joint).qposadr] = velocity
    return TASKS[name].script(State(model, data), rates)


def compute_flip_reward(spin, **positions):
    return compute_reward("hopper-backflip", {"rooty": spin}, **positions)


@pytest.mark.parametrize("name", ["hopper", "walker"])
def test_upright_pose_has_more_reward_than_fallen_pose_at_equal_speed(name):
    velocities = {"rootx": 1.0}
    fallen = compute_reward(name, velocities, rootz=0.1, rooty=1.57)
    assert compute_reward(name, velocities) > fallen


def test_backflip_reward_prefers_backward_rotation_and_foot_landings():
    backward, still, forward = (compute_flip_reward(spin, rootz=1.6) for spin in (-5, 0, 5))
    assert backward > still > forward
    on_foot = compute_flip_reward(-5, rootz=1.21, rooty=-2 * np.pi)
    on_head = compute_flip_reward(-5, rootz=0.24, rooty=np.pi)
    on_ankle = compute_flip_reward(-5, rootz=1.17, rooty=-2 * np.pi)
    assert on_foot == backward > on_head > on_ankle
    # A failed flip must score above standing, or the agent would never attempt one.
    standing = compute_flip_reward(0, rootz=1.21)
    assert on_head > standing > compute_flip_reward(0, rootz=0.24, rooty=np.pi)


def test_backflip_reward_for_oscillating_is_half_that_for_turning():
    backward, forward = (compute_flip_reward(spin, rootz=1.21) for spin in (-4, 4))
    assert forward == 0 < backward


def test_one_leg_reward_prefers_a_raised_front_leg_to_speed():
    raised = compute_reward("cheetah-one-leg", {"rootx": 1}, rootz=0.25, rooty=-0.8)
    assert raised > compute_reward("cheetah-one-leg", {"rootx": 10}, rootz=-0.12)


def test_flip_summary_distinguishes_foot_landings_from_crashes():
    turns = np.linspace(0, 3, 301)
    foot_contact = np.abs(turns - turns.round()) < 0.105
    other_contact = np.abs(turns - 1.7) < 0.015
    summary = summarize_flips(-2 * np.pi * turns, foot_contact, other_contact)
    assert summary["turns"] == pytest.approx(3)
    assert summary["foot_only_landings"] == 2
    assert summary["airborne"] == pytest.approx((301 - 64 - 3) / 301)
