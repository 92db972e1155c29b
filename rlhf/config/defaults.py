"""Default settings, by task family. None depends on a task's goal or script."""

from typing import Any

Layer = dict[str, Any]

# Naming one of these selects PPO, or an MLP, so that the setting has its documented effect.
ON_POLICY_SETTINGS = {"epochs", "ppo_clip", "gae_lambda", "entropy", "log_std", "noise_memory"}
MLP_SETTINGS = {"reward_width", "l2", "adaptive_l2", "sparsity", "near_zero", "fit_rate"}

# For the "continuous" family: every robot, and users' tasks with vector observations and bounded
# continuous actions. They were tuned on the tuning half of benchmarks/goals.
CONTINUOUS_SETTINGS: Layer = {
    "labels": 150,
    "algo": "sac",
    "reward_network": "additive",
    "select": "information",
    "candidates": 50,
    "first_steps": 6400,
    "recent_steps": 12_288,
    "label_decay": 1.0,
    "warmup": 0.1,
    "rounds": 30,
}

NETWORK_SETTINGS: dict[str, Layer] = {
    "additive": {
        "members": 12,
        "resample": "subset",
        "fit_updates": 50,
        "fit_batch": 1024,
        "fit_rate": 0.3,
    },
}

_A2C = {"rollout_steps": 16, "learning_rate": 5e-3}
_TRPO = {"rollout_steps": 128, "learning_rate": 2e-3}
_ON_POLICY = {"gae_lambda": 0.9, "log_std": -0.7, "gamma": 0.985}

# A task's own defaults in the other families are for PPO.
ALGORITHM_SETTINGS: dict[str, dict[str, Layer]] = {
    "continuous": {
        "sac": {
            "envs": 16,
            "rollout_steps": 16,
            "updates_per_step": 0.125,
            "minibatch": 256,
            "width": 128,
            "learning_rate": 2e-3,
            "return_steps": 3,
            "target_rate": 0.05,
            "target_entropy": -1.0,
            "extra_entropy": 1.2,
            "optimism": 1.0,
            "gamma": 0.99,  # with a shorter horizon, cheetah runs on its back and swimmer stalls
            "recent_share": 0.5,
            "critic_norm": True,
        },
        "ppo": _ON_POLICY,
        "a2c": _ON_POLICY | _A2C,
        "trpo": _ON_POLICY | _TRPO,
    },
    "general": {"ppo": {}, "a2c": _A2C, "trpo": _TRPO},
    "atari": {"ppo": {}, "a2c": {"rollout_steps": 16}},
}

# For an agent that starts with a skill, which large updates would undo.
_SKILLED: Layer = {"warmup": 0.2}  # the first clips already show the skill
_SKILLED_ON_POLICY: Layer = _SKILLED | {"learning_rate": 5e-4, "log_std": -1.2, "noise_memory": 0.0}

SKILLED_SETTINGS: dict[str, Layer] = {
    "sac": _SKILLED | {"learning_rate": 5e-4, "extra_entropy": 0.0, "optimism": 0.0},
    "ppo": _SKILLED_ON_POLICY | {"gamma": 0.99, "gae_lambda": 0.95},
    "a2c": _SKILLED_ON_POLICY,
    "trpo": _SKILLED_ON_POLICY,
}

# A continuous task's step budget is for SAC, which reuses its steps.
ON_POLICY_STEP_FACTOR = 2.5

_COMMON_PAPER_SETTINGS = {
    "select": "variance",
    "candidates": 10,
    "label_decay": 0.1,
    "label_until": 1.0,
    "reward_network": "auto",
    "members": 3,
    "adaptive_l2": True,
    "length_power": 0.0,
    "rater_error": 0.1,
    "weigh_raters": False,
    "sparsity": 0.0,
    "resample": "poisson",
}
_PAPER_CONTROL_SETTINGS = {
    **_COMMON_PAPER_SETTINGS,
    "algo": "trpo",
    "gamma": 0.995,
    "gae_lambda": 0.97,
    "clip_seconds": 1.5,
    "warmup": 0.25,
    "reward_spread": 1.0,
    "reward_width": 64,
    "fit_updates": 30,
    "fit_rate": 1e-3,
}
PAPER_SETTINGS: dict[str, Layer] = {
    "continuous": _PAPER_CONTROL_SETTINGS,
    "general": _PAPER_CONTROL_SETTINGS,
    "atari": {
        **_COMMON_PAPER_SETTINGS,
        "algo": "a2c",
        "gamma": 0.99,
        "entropy": 0.01,
        "warmup": 500 / 5500,
        "reward_spread": 0.05,
    },
}
