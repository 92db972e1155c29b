"""Running a stable-baselines3 algorithm without an environment of its own."""

from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger

from rlhf.envs.spaces import SpaceAdapter


def set_up_algorithm(algorithm: BaseAlgorithm, spaces: SpaceAdapter, env_count: int) -> None:
    """Take the steps by which stable-baselines3 itself restores a model that has no environment."""
    algorithm.observation_space = spaces.agent_observation_space
    algorithm.action_space = spaces.agent_action_space
    algorithm.n_envs = env_count
    algorithm._setup_model()
    algorithm.set_logger(Logger(folder=None, output_formats=[]))


def get_optimizer_class(trainable: bool) -> Any:
    """Constructing torch's first optimizer takes a second, so a loaded policy has none."""
    return torch.optim.Adam if trainable else _skip_optimizer


def _skip_optimizer(*_: Any, **__: Any) -> None:
    pass
