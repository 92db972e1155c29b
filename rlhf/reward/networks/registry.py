"""The built-in values of --reward-network, and building an ensemble from any."""

from typing import Any

import torch

from rlhf.core.settings import is_user_component
from rlhf.envs.spaces import SpaceAdapter
from rlhf.reward.networks.additive import AdditiveEnsemble
from rlhf.reward.networks.checks import make_checked_class
from rlhf.reward.networks.cnn import CnnEnsemble
from rlhf.reward.networks.ensemble import EnsembleOptions, RewardEnsemble
from rlhf.reward.networks.mlp import MlpEnsemble, TransitionMlpEnsemble
from rlhf.reward.networks.modules import ModuleEnsemble

REWARD_NETWORKS = {
    "additive": AdditiveEnsemble,
    "mlp": MlpEnsemble,
    "transition-mlp": TransitionMlpEnsemble,
    "cnn": CnnEnsemble,
}


def build_ensemble(
    name: str,
    network: Any,
    spaces: SpaceAdapter,
    options: EnsembleOptions,
    generator: torch.Generator,
) -> RewardEnsemble:
    """`network` is a subclass of `RewardEnsemble`, or else the class of one member."""
    if not (isinstance(network, type) and issubclass(network, RewardEnsemble)):
        return ModuleEnsemble(name, network, spaces, options, generator).eval()
    ensemble_class: Any = network
    if is_user_component(name):
        ensemble_class = make_checked_class(name, network)
    ensemble: RewardEnsemble = ensemble_class(spaces, options, generator)
    return ensemble.eval()
