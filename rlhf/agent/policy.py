"""stable-baselines3 policies that take and give the environment's own values."""

import math
from typing import Any, Self, cast

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common import policies
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.sac import policies as sac_policies
from torch import Tensor, nn

from rlhf.agent.encoders import Encoder, FrameStackEncoder, PortableFrameStackEncoder
from rlhf.core.arrays import convert_constant
from rlhf.core.errors import UserError
from rlhf.core.transitions import Array
from rlhf.envs.spaces import MASK_KEY, SpaceAdapter
from rlhf.networks.devices import disable_distribution_validation
from rlhf.networks.normalizer import RunningNormalizer

_MASKED_LOGIT, _MASKED_BIT_LOGIT = -1e8, 200  # at which a float32 probability is 0


class Policy(policies.BasePolicy):
    """What `rlhf.load_policy` returns, whatever the algorithm."""

    def __init__(self, *args: Any, spaces: SpaceAdapter, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.spaces = spaces

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool | None = None,
        action_masks: Any = None,
    ) -> Any:
        """Return `(action, state)`, for one observation or a batch.

        By default continuous actions have no exploration noise. Discrete ones are sampled, since
        the likeliest can leave the state unchanged, and so stay the likeliest forever.

        A policy that was trained with masks takes `action_masks`, as MaskablePPO does, or else the
        observation's "action_mask".
        """
        if deterministic is None:
            deterministic = isinstance(self.action_space, gym.spaces.Box)
        rows = self.encode_observation(observation)
        if action_masks is None and self.spaces.mask_size and isinstance(observation, dict):
            action_masks = observation.get(MASK_KEY)
        if action_masks is None:
            action, _ = super().predict(rows, None, None, deterministic)
        else:
            action = self._predict_with_masks(rows, np.asarray(action_masks), deterministic)
        return self.spaces.to_env_actions(action), state

    def wrap(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """Return `env` with its wrappers' running statistics fixed at those of training."""
        return self.spaces.restore_statistics(env)

    def encode_observation(self, observation: Any) -> Array:
        """Convert one observation of the environment, or a batch, to the input of `forward`."""
        return self.spaces.encode_observations(observation)

    def decode_action(self, action: Array) -> Any:
        """Convert one action of `forward`, or a batch, to the environment's action space."""
        return self.spaces.to_env_actions(self.bound_action(action))

    def bound_action(self, action: Array) -> Array:
        """Convert an action of `forward` to one within the agent's action space."""
        if not isinstance(space := self.action_space, gym.spaces.Box):
            return action
        low, high = (convert_constant(bound, action) for bound in (space.low, space.high))
        if self.squash_output:
            return cast(Array, low + 0.5 * (action + 1.0) * (high - low))
        return action.clip(low, high)

    def update_statistics(self, observations: Array) -> None:
        for module in self.modules():
            if isinstance(module, Encoder):
                module.normalizer.update_statistics(torch.from_numpy(observations))

    def freeze_statistics(self) -> None:
        for module in self.modules():
            if isinstance(module, RunningNormalizer):
                module.freeze()

    def make_portable(self) -> Self:
        """Return an equal policy that uses only standard torch operators."""
        return self

    def set_training_mode(self, mode: bool) -> None:
        """No layer here has modes, and visiting them all would take a third of `predict`."""

    def forward(self, obs: Any, deterministic: bool = False) -> Any:
        with disable_distribution_validation():  # torch.export rejects its branches on values
            return super().forward(obs, deterministic)

    def _predict_with_masks(self, rows: Array, masks: Array, deterministic: bool) -> Array:
        batch_shape, size = rows.shape[:-1], self.spaces.mask_size
        if not size or masks.size != size * math.prod(batch_shape):
            raise UserError(
                f"action_masks has {masks.size} values, and the policy takes {size} for "
                "each observation."
            )
        inputs = append_masks(rows, masks.reshape(*batch_shape, size)).reshape(
            -1, rows.shape[-1] + size
        )
        with torch.no_grad():
            actions = self._predict(torch.as_tensor(inputs, device=self.device), deterministic)
        return actions.cpu().numpy().reshape(batch_shape + (self.action_space.shape or ()))

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"spaces": self.spaces}


class SacPolicy(Policy, sac_policies.SACPolicy):
    def __init__(self, *args: Any, normalizes_critics: bool, **kwargs: Any) -> None:
        self._normalizes_critics = normalizes_critics
        super().__init__(*args, **kwargs)

    def _build(self, lr_schedule: Any) -> None:
        if self._normalizes_critics:
            self.critic_kwargs["activation_fn"] = NormalizedReLU
        super()._build(lr_schedule)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        parameters = super()._get_constructor_parameters()
        return parameters | {"normalizes_critics": self._normalizes_critics}


class NormalizedReLU(nn.Module):
    """Layer normalization bounds a critic's values on states and actions that it has not seen."""

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.layer_norm(inputs, inputs.shape[-1:]).relu_()


class ActorCriticPolicy(Policy, policies.ActorCriticPolicy):
    features_extractor: Encoder

    def make_portable(self) -> Self:
        """A tracer records the output of `NumpyTanh` as a constant, and fails on dtype views."""
        parameters = self._get_constructor_parameters()
        parameters["activation_fn"] = nn.Tanh
        if self.features_extractor_class is FrameStackEncoder:
            parameters["features_extractor_class"] = PortableFrameStackEncoder
        policy = type(self)(**parameters)
        policy.load_state_dict(self.state_dict())
        return policy

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Tensor:
        """Skip stable-baselines3's preprocessing, which would convert pixels to float32 first."""
        return cast(Tensor, self.features_extractor.forward(obs))

    def compute_distribution(self, features: Tensor) -> Distribution:
        return self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(features))

    def compute_values(self, features: Tensor) -> Tensor:
        return torch.flatten(self.value_net(self.mlp_extractor.forward_critic(features)))

    def get_distribution(self, obs: Any) -> Distribution:
        return self.compute_distribution(self.extract_features(obs))

    def predict_values(self, obs: Any) -> Tensor:
        return self.compute_values(self.extract_features(obs))[:, None]


class MaskedActorCriticPolicy(ActorCriticPolicy):
    """Its inputs, and so its features, may end in a mask: see `append_masks`."""

    def forward(self, obs: Any, deterministic: bool = False) -> Any:
        with disable_distribution_validation():
            distribution = self.compute_distribution(features := self.extract_features(obs))
            actions = distribution.get_actions(deterministic)
            return actions, self.compute_values(features)[:, None], distribution.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        distribution = self.compute_distribution(features := self.extract_features(obs))
        values = self.compute_values(features)[:, None]
        return values, distribution.log_prob(actions), distribution.entropy()

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Tensor:
        rows, masks = obs.tensor_split(self.spaces.observation_shape, dim=1)
        return torch.cat([super().extract_features(rows), masks], dim=1)

    def compute_distribution(self, features: Tensor) -> Distribution:
        features, masks = features.tensor_split([self.features_dim], dim=1)
        logits = self.action_net(self.mlp_extractor.forward_actor(features))
        if not masks.shape[1]:
            return self.action_dist.proba_distribution(logits)
        if isinstance(self.action_space, gym.spaces.MultiBinary):  # a logit is that of 1 over 0
            allows_zero, allows_one = masks[:, 0::2], masks[:, 1::2]
            forced = (allows_one - allows_zero) * _MASKED_BIT_LOGIT
            return self.action_dist.proba_distribution(forced.where(forced != 0, logits))
        return self.action_dist.proba_distribution(logits.masked_fill(masks == 0, _MASKED_LOGIT))

    def compute_values(self, features: Tensor) -> Tensor:
        return super().compute_values(features[:, : self.features_dim])


def append_masks(observations: Array, masks: Array) -> Array:
    """Carry masks through stable-baselines3's buffers, as further columns of flat observations."""
    return np.concatenate([observations, masks], axis=-1, dtype=np.float32)


class NumpyTanh(nn.Module):
    """NumPy's is several times as fast as torch's, which would take a fifth of an update."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.is_cpu:
            return inputs.tanh()
        if not inputs.requires_grad:
            return torch.from_numpy(np.tanh(inputs.numpy()))
        return cast(Tensor, _TanhWithGradient.apply(inputs))  # type: ignore[no-untyped-call]


class _TanhWithGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor) -> Tensor:
        outputs = torch.from_numpy(np.tanh(inputs.detach().numpy()))
        ctx.save_for_backward(outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(*gradients, *ctx.saved_tensors)
