"""The agent of each --algo."""

from collections.abc import Callable

import torch

from rlhf.agent.absent import AbsentAgent
from rlhf.agent.off_policy import SacAgent
from rlhf.agent.on_policy import OnPolicyAgent
from rlhf.agent.protocol import Agent
from rlhf.core.settings import Settings
from rlhf.envs.base import Task
from rlhf.networks.devices import CPU

AGENTS: dict[str, Callable[[Task, Settings, int | None, torch.device, bool], Agent]] = {
    "ppo": OnPolicyAgent,
    "a2c": OnPolicyAgent,
    "trpo": OnPolicyAgent,
    "sac": SacAgent,
}


def make_agent(
    task: Task,
    settings: Settings,
    seed: int | None = None,
    device: torch.device = CPU,
    trainable: bool = True,
) -> Agent:
    """A `seed` also seeds the global generators. Unless `trainable`, only `policy` may be used."""
    if not task.has_simulator:
        return AbsentAgent()
    return AGENTS[settings.algo](task, settings, seed, device, trainable)
