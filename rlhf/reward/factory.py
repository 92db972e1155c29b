"""Building a run's reward trainer from its settings and components."""

from functools import cache, partial
from typing import cast

import torch
from torch import Tensor

from rlhf.config.components import Components
from rlhf.core.settings import Settings
from rlhf.envs.base import Task
from rlhf.networks.devices import CPU
from rlhf.reward.networks.additive import AdditiveEnsemble
from rlhf.reward.networks.ensemble import EnsembleOptions, RewardEnsemble
from rlhf.reward.networks.registry import build_ensemble
from rlhf.reward.posterior import PosteriorSampler
from rlhf.reward.prior import PriorReward
from rlhf.reward.trainer import FitOptions, RewardTrainer


def make_reward_trainer(
    task: Task,
    settings: Settings,
    components: Components,
    seed: int = 0,
    device: torch.device = CPU,
) -> RewardTrainer:
    """Return an unfitted trainer. The loss and a prior reward are loaded on first use."""
    name = task.reward_network if settings.reward_network == "auto" else settings.reward_network
    network = components.load_component("reward_network", name)
    load_prior = cache(partial(components.load_component, "prior_reward", settings.prior_reward))
    load_features = cache(task.make_feature_function)  # it builds a simulator

    def build_network(generator: torch.Generator) -> RewardEnsemble:
        options = settings.extract_options(EnsembleOptions)
        if network is AdditiveEnsemble:
            features = load_features()
            ensemble: RewardEnsemble = AdditiveEnsemble(task.spaces, options, generator, features)
        else:
            ensemble = build_ensemble(name, network, task.spaces, options, generator)
        if settings.prior_reward != "none":
            ensemble.prior = PriorReward(
                settings.prior_reward, load_prior, task.spaces, ensemble.member_count
            )
        return ensemble.eval().to(device)

    load_loss = cache(partial(components.load_component, "reward_loss", settings.reward_loss))

    def compute_loss(probabilities: Tensor, targets: Tensor) -> Tensor:
        return cast(Tensor, load_loss()(probabilities, targets))

    options = settings.extract_options(FitOptions)._replace(reward_network=name)
    is_additive = isinstance(network, type) and issubclass(network, AdditiveEnsemble)
    trainer_class = PosteriorSampler if is_additive else RewardTrainer
    return trainer_class(build_network, compute_loss, options, torch.Generator().manual_seed(seed))
