"""Copying a stable-baselines3 MLP's actor into a policy. Its critic knows another reward."""

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from rlhf.agent.encoders import Encoder
from rlhf.agent.external import ExternalPolicy
from rlhf.agent.policy import Policy
from rlhf.core.transitions import Array

# The prefixes of the actor's parameters, from its first layer on.
_ON_POLICY_ACTOR = "mlp_extractor.policy_net.", "action_net.", "log_std"
_SAC_ACTOR = "actor.latent_pi.", "actor.mu.", "actor.log_std."


def find_architecture(source: ExternalPolicy) -> tuple[str, int] | None:
    """Return the `algo` and `width` of a policy with the same actor, if there is one."""
    model = source.model
    if isinstance(model, SACPolicy):
        algo, layers, activation = "sac", model.actor.latent_pi, nn.ReLU
    elif isinstance(model, ActorCriticPolicy):
        algo, layers, activation = "ppo", model.mlp_extractor.policy_net, nn.Tanh  # type: ignore[assignment]
    else:
        return None
    widths = [layer.out_features for layer in layers if isinstance(layer, nn.Linear)]
    is_same = len(widths) == 2 and widths[0] == widths[1] and model.activation_fn is activation
    return (algo, widths[0]) if is_same else None


@torch.no_grad()
def copy_weights(source: ExternalPolicy, policy: Policy, rows: Array) -> bool:
    """Return whether the parameters have the same shapes, and so were copied.

    `rows` are encoded observations. The caller must check that both policies then act alike.
    """
    if not find_architecture(source):
        return False
    prefixes = _SAC_ACTOR if isinstance(source.model, SACPolicy) else _ON_POLICY_ACTOR
    theirs, ours = (
        {key: value for key, value in each.named_parameters() if key.startswith(prefixes)}
        for each in (source.model, policy)
    )
    if {k: v.shape for k, v in theirs.items()} != {k: v.shape for k, v in ours.items()}:
        return False
    for key, parameter in ours.items():
        parameter.copy_(theirs[key])
    if not isinstance(source.model, Policy):  # which has its own normalizer and action scale
        _adopt_normalization(
            source, policy, rows, *(ours[f"{prefixes[0]}0.{x}"] for x in ("weight", "bias"))
        )
        if "log_std" in ours:
            _rescale_actions(
                policy, ours["action_net.weight"], ours["action_net.bias"], ours["log_std"]
            )
    else:
        state = source.model.state_dict()
        policy.load_state_dict({k: v for k, v in state.items() if "normalizer" in k}, strict=False)
    return True


def _adopt_normalization(
    source: ExternalPolicy, policy: Policy, rows: Array, weight: torch.Tensor, bias: torch.Tensor
) -> None:
    """Set the policy's input statistics, and let its first layer undo what `source` lacked."""
    statistics = (
        source.normalizer.obs_rms if source.normalizer and source.normalizer.norm_obs else None
    )
    if source.normalizer and statistics and not isinstance(statistics, dict):
        mean, variance = statistics.mean.ravel(), statistics.var.ravel()
        their_mean, their_std = mean, np.sqrt(variance + source.normalizer.epsilon)
    else:  # wide, so that the normalizer's clipping has no effect
        mean, variance, their_mean, their_std = rows.mean(0), rows.var(0) + 1, 0, 1
    for module in policy.modules():
        if isinstance(module, Encoder):
            module.normalizer.mean.copy_(torch.from_numpy(mean))  # type: ignore[operator]
            module.normalizer.variance.copy_(torch.from_numpy(variance))  # type: ignore[operator]
    bias += weight @ torch.from_numpy((mean - their_mean) / their_std).to(weight)
    weight *= torch.from_numpy(np.sqrt(variance + 1e-6) / their_std).to(weight)


def _rescale_actions(
    policy: Policy, weight: torch.Tensor, bias: torch.Tensor, log_std: torch.Tensor
) -> None:
    """The source's outputs are the environment's actions, and the policy's may be in [-1, 1]."""
    space = policy.action_space
    assert isinstance(space, Box)
    center, shifted = (
        torch.from_numpy(np.ravel(policy.spaces.to_env_actions(np.full(space.shape, x)))).to(bias)
        for x in (0.0, 0.5)
    )
    scale = (2 * (shifted - center)).clamp(min=1e-12)
    weight /= scale[:, None]
    bias.sub_(center).div_(scale)
    log_std -= scale.log()
