import pytest
import torch

from rlhf.agent.exploration import CorrelatedNoise
from rlhf.agent.registry import make_agent
from rlhf.agent.sac import Batch, SacUpdater
from rlhf.config.resolution import resolve_settings
from rlhf.envs.registry import TASKS


def make_algorithm(**settings):
    task = TASKS["reacher"]
    return make_agent(task, resolve_settings(task, settings), seed=0)._algorithm


def sample_with_autograd(actor, observations, noise):
    mean, log_std, _ = actor.get_action_dist_params(observations)
    distribution = actor.action_dist.proba_distribution(mean, log_std)
    unsquashed = mean + log_std.exp() * noise
    return unsquashed.tanh(), distribution.log_prob(unsquashed.tanh(), unsquashed)[:, None]


def assert_gradients_match(network, loss):
    parameters = [*network.parameters()]
    expected = torch.autograd.grad(loss, parameters)
    torch.testing.assert_close([p.grad for p in parameters], [*expected], atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("critic_norm", [True, False])
def test_gradients_equal_those_of_autograd_on_stable_baselines3(critic_norm):
    algorithm = make_algorithm(critic_norm=critic_norm)
    actor, critic, updater = algorithm.actor, algorithm.critic, SacUpdater(algorithm)
    actor.log_std.bias.data[0] = 2  # so that the clamp applies to some rows
    noise = 0.1 * torch.randn(2, 50, 2)
    batch = Batch(*(torch.randn(50, size) for size in (10, 2, 1, 1, 10)), *noise)
    with torch.no_grad():
        critic_loss = updater.compute_critic_gradients(batch)
        actor_loss = updater.compute_actor_gradients(batch, target_entropy=-2)

    actions, log_probs = sample_with_autograd(actor, batch.next_features, batch.next_noise)
    values = torch.minimum(*algorithm.critic_target(batch.next_features, actions))
    targets = (batch.returns + batch.discounts * (values - 0.1 * log_probs)).detach()
    expected = (torch.stack(critic(batch.features, batch.actions)) - targets).square().mean()
    assert critic_loss.item() == pytest.approx(expected.item(), rel=1e-4)
    assert_gradients_match(critic, expected)

    actions, log_probs = sample_with_autograd(actor, batch.features, batch.noise)
    expected = (0.1 * log_probs - torch.minimum(*critic(batch.features, actions))).mean()
    assert actor_loss.item() == pytest.approx(expected.item(), abs=1e-4)
    assert_gradients_match(actor, expected)
    assert algorithm.log_ent_coef.grad.item() == pytest.approx(2 - log_probs.mean().item(), 1e-4)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_noise_keeps_unit_variance_and_has_the_given_correlation(correlation):
    torch.manual_seed(0)
    noise = CorrelatedNoise(correlation, (20_000,))
    *_, previous, latest = (noise.sample() for _ in range(20))
    assert latest.std() == pytest.approx(1, abs=0.03)
    assert (previous * latest).mean() == pytest.approx(correlation, abs=0.03)
