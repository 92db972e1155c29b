"""The MuJoCo presets. To add one, append an entry to `MUJOCO_TASKS`.

A preset sets only what belongs to the body: clip and episode lengths, and the step budget.
"""

from dataclasses import replace

from rlhf.envs.mujoco import observations, rewards
from rlhf.envs.mujoco.task import Camera, Marker, MujocoTask

_HOPPER = MujocoTask(
    name="hopper",
    goal="Hop to the right as fast as possible, staying upright.",
    advice=(
        "Prefer the one that keeps its yellow head higher and gets further to the right.",
        "Answer “equally good” if both lie on the floor and neither gets anywhere.",
    ),
    env_id="Hopper-v5",
    camera=Camera(distance=2.3, height=0.78),
    marker=Marker("torso", (0, 0, 0.2), 0.095),
    observation=observations.observe_with_contacts,
    script=rewards.compute_hopper_reward,
    step_seconds=0.008,
    action_repeat=4,
    episode_seconds=8,
    default_settings={"steps": 300_000, "restart_seconds": 4.0},
)

_CHEETAH = MujocoTask(
    name="cheetah",
    goal="Run to the right as fast as possible.",
    advice=(
        "Prefer the one that gets further to the right of the orange start line.",
        "Answer “equally good” if both end up about as far from it.",
    ),
    env_id="HalfCheetah-v5",
    camera=Camera(distance=2.05, height=0.55),
    marker=Marker("torso", (0.71, 0, 0.19), 0.085),
    observation=observations.observe_cheetah,
    script=rewards.compute_forward_reward,
    step_seconds=0.05,
    episode_seconds=50,
    default_settings={"steps": 300_000, "restart_seconds": 10.0},
)

MUJOCO_TASKS = [
    _HOPPER,
    replace(
        _HOPPER,
        name="walker",
        goal="Walk or run to the right as fast as possible, staying upright.",
        env_id="Walker2d-v5",
        script=rewards.compute_walker_reward,
        default_settings={"steps": 300_000, "first_restart_seconds": 1.5, "restart_seconds": 3.0},
    ),
    _CHEETAH,
    MujocoTask(
        name="swimmer",
        goal="Swim to the right as far as possible.",
        advice=(
            "Watch the orange start line, and prefer the one that drifts further to its right.",
            "Answer “equally good” if both only wriggle on the spot.",
        ),
        env_id="Swimmer-v5",
        camera=Camera(distance=3.7, height=0, elevation=-75),
        marker=Marker("torso", (1.5, 0, 0), 0.17),
        observation=observations.observe_without_xy,
        script=rewards.compute_forward_reward,
        step_seconds=0.04,
        action_repeat=4,
        episode_seconds=40,
        default_settings={"steps": 150_000, "clip_seconds": 3.0, "restart_seconds": 12.0},
    ),
    MujocoTask(
        name="ant",
        goal="Run to the right as fast as possible, without tipping over.",
        advice=(
            "Prefer the one that gets further to the right of the orange start line.",
            "One that is on its back, with its eyes down, is worse than one that stands still.",
            "Answer “equally good” if both stay on the spot, the same way up.",
        ),
        env_id="Ant-v5",
        camera=Camera(distance=3.0, height=0.4, elevation=-35),
        marker=Marker("torso", (0, 0, 0), 0.255),
        observation=observations.observe_without_xy,
        script=rewards.compute_ant_reward,
        step_seconds=0.05,
        episode_seconds=50,
        default_settings={"steps": 350_000, "first_restart_seconds": 2.0, "restart_seconds": 10.0},
    ),
    MujocoTask(
        name="reacher",
        goal="Move the tip of the arm to the red dot quickly, and keep it there.",
        advice=(
            "Prefer the one whose yellow tip spends more time near the red dot.",
            "Answer “equally good” if both tips stay about as far from their dots.",
        ),
        env_id="Reacher-v5",
        camera=Camera(distance=0.545, height=0, elevation=-90, follows=False),
        marker=Marker("fingertip", (0, 0, 0.015), 0.012, is_head=False),
        observation=observations.observe_reacher,
        script=rewards.compute_reacher_reward,
        step_seconds=0.02,
        episode_seconds=1,
        default_settings={"steps": 120_000, "clip_seconds": 0.5},
    ),
    MujocoTask(
        name="pendulum",
        goal="Keep the pole upright.",
        advice=(
            "Prefer the one whose pole stays nearer to upright, for longer.",
            "Answer “equally good” if both stay up, or both lie flat throughout.",
        ),
        env_id="InvertedPendulum-v5",
        camera=Camera(distance=1.5, height=0.28, shows_floor=False),
        marker=Marker("pole", (0, 0, 0.6), 0.06, is_head=False),
        observation=observations.observe_pendulum,
        script=rewards.compute_pendulum_reward,
        step_seconds=0.04,
        episode_seconds=40,
        reset_noise=0.6,  # so that training visits the rail ends, which long episodes drift to
        default_settings={"steps": 80_000, "first_restart_seconds": 1.5, "restart_seconds": 3.0},
    ),
    MujocoTask(
        name="double-pendulum",
        goal="Keep both poles upright, with the tip as high as possible.",
        advice=(
            "Prefer the one whose yellow tip stays higher above the rail, for longer.",
            "Answer “equally good” if both stay up, or both hang down throughout.",
        ),
        env_id="InvertedDoublePendulum-v5",
        camera=Camera(distance=2.2, height=0.52, shows_floor=False),
        marker=Marker("pole2", (0, 0, 0.6), 0.06, is_head=False),
        observation=observations.observe_double_pendulum,
        script=rewards.compute_double_pendulum_reward,
        step_seconds=0.05,
        episode_seconds=50,
        reset_noise=0.5,
        default_settings={
            "steps": 160_000,
            "clip_seconds": 1.0,
            "first_restart_seconds": 1.0,
            "restart_seconds": 3.0,
        },
    ),
    replace(
        _HOPPER,
        name="hopper-backflip",
        goal="Do backflips: jump, turn anticlockwise in the air, and land on the foot.",
        advice=(
            "At first, prefer the one that rolls further backward, even along the floor.",
            "Later, prefer a full turn in the air that lands on the dark blue foot.",
            "Answer “equally good” if neither turns backward at all.",
        ),
        playback_rate=0.5,
        camera=Camera(distance=2.7, height=0.9),
        observation=observations.observe_with_limb_state,
        script=rewards.compute_backflip_reward,
    ),
    replace(
        _CHEETAH,
        name="cheetah-one-leg",
        goal="Move to the right on the back leg alone, holding the front leg well off the floor.",
        advice=(
            "Prefer the one that keeps its green front leg and its head off the floor for longer.",
            "If both manage that, prefer the one that gets further to the right.",
            "Answer “equally good” if both stay on two legs and get about as far.",
        ),
        camera=Camera(distance=2.3, height=0.72),
        observation=observations.observe_with_contacts,
        script=rewards.compute_one_leg_reward,
    ),
]
