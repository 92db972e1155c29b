"""The additive reward, and the sampler of its posterior."""

import numpy as np
import pytest
import torch

from rlhf.config.defaults import NETWORK_SETTINGS
from rlhf.networks.serialization import dump_parts, load_parts
from rlhf.reward.networks.additive import AdditiveEnsemble
from rlhf.reward.posterior import TEMPERATURE, LangevinDynamics, PosteriorSampler
from tests.support.clips import make_random_clips
from tests.support.reward_models import make_oracle_labels, make_trainer, score_clips


def make_sampler(**settings):
    settings = NETWORK_SETTINGS["additive"] | settings
    return make_trainer(AdditiveEnsemble, trainer_class=PosteriorSampler, **settings)


def plant_reward(clips, script, transform=lambda values: values):
    observations = transform(clips.next_observations)
    return clips.replace_arrays(
        observations=observations, next_observations=observations, true_rewards=script(observations)
    )


def measure_correlation(script, transform=lambda values: values, **settings):
    """Fit 150 labels, of which a tenth are wrong, and compare with `script` on new steps."""
    clips = plant_reward(make_random_clips(300, 2), script, transform)
    steps = plant_reward(make_random_clips(2000, seed=1), script, transform)
    labels = make_oracle_labels(clips)
    labels[::10] = [label._replace(preference=1 - label.preference) for label in labels[::10]]
    sampler = make_sampler(**settings)
    sampler.fit(labels, clips.__getitem__)
    return np.corrcoef(score_clips(sampler.ensemble, steps).mean(0), steps.true_rewards)[0, 1]


def score_proximity(values, target, width):
    return 1 / (1 + ((values - target) / width) ** 2)


@pytest.mark.parametrize("fit_batch", [1024, 50])
def test_product_of_two_targets_is_recovered(fit_batch):
    def script(x):
        return score_proximity(x[..., 0], 0.7, 1) * score_proximity(x[..., 2], -0.5, 1)

    assert measure_correlation(script, fit_batch=fit_batch) > 0.85


def test_narrow_target_is_recovered_in_a_heavy_tailed_input():
    """Its width is an eighth of the input's standard deviation."""
    assert measure_correlation(lambda x: score_proximity(x[..., 1], 0.3, 0.5), lambda x: x**3) > 0.8


def test_distance_between_two_inputs_is_recovered():
    assert measure_correlation(lambda x: -np.abs(x[..., 0] - x[..., 3])) > 0.85


def test_action_that_matches_the_previous_observation_is_recovered():
    def make_clips(*shape, seed):
        clips = make_random_clips(*shape, seed=seed)
        return clips.replace_arrays(
            next_observations=make_random_clips(*shape, seed=seed + 10).observations,
            true_rewards=-np.abs(clips.actions[..., 0] - clips.observations[..., 1]),
        )

    clips, steps, sampler = make_clips(300, 2, seed=0), make_clips(2000, seed=1), make_sampler()
    sampler.fit(make_oracle_labels(clips), clips.__getitem__)
    scores = score_clips(sampler.ensemble, steps).mean(0)
    assert np.corrcoef(scores, steps.true_rewards)[0, 1] > 0.8


def test_preferred_action_is_recovered_though_it_changes_no_observation():
    clips, steps = make_random_clips(300, 2), make_random_clips(2000, seed=1)
    clips = clips.replace_arrays(true_rewards=score_proximity(clips.actions[..., 0], 0.5, 0.7))
    sampler = make_sampler()
    sampler.fit(make_oracle_labels(clips), clips.__getitem__)
    scores = score_clips(sampler.ensemble, steps).mean(0)
    assert np.corrcoef(scores, score_proximity(steps.actions[..., 0], 0.5, 0.7))[0, 1] > 0.85


def test_long_clips_predict_the_preferences_of_new_pairs():
    clips, new_clips = (
        plant_reward(make_random_clips(160, 40, seed=seed), lambda x: x[..., 1]) for seed in (0, 1)
    )
    sampler = make_sampler(fit_updates=30)
    sampler.fit(make_oracle_labels(clips), clips.__getitem__)
    scores = score_clips(sampler.ensemble, new_clips).unflatten(1, (-1, 2))
    predictions = sampler.predict_preferences(scores).mean(0).numpy()
    expected = [label.preference for label in make_oracle_labels(new_clips)]
    assert np.abs(predictions - expected).mean() < 0.25


def test_scores_do_not_depend_on_the_units_of_the_inputs():
    def fit_scores(scale):
        clips = plant_reward(make_random_clips(60, 2), lambda x: x[..., 0], lambda x: scale * x)
        sampler = make_sampler(fit_updates=3)
        sampler.fit(make_oracle_labels(clips), clips.__getitem__)
        return score_clips(sampler.ensemble, clips)

    torch.testing.assert_close(fit_scores(1), fit_scores(1024), atol=0.01, rtol=0.01)


def test_frozen_reward_keeps_its_knots_and_scores():
    clips, other_clips = make_random_clips(60, 2), make_random_clips(60, 2, seed=1)
    fitted, frozen = make_sampler(fit_updates=3), make_sampler(fit_updates=0)
    fitted.fit(make_oracle_labels(clips), clips.__getitem__)
    load_parts(frozen.parts, dump_parts(fitted.parts))
    frozen.fit(make_oracle_labels(other_clips), other_clips.__getitem__)
    assert torch.equal(score_clips(frozen.ensemble, clips), score_clips(fitted.ensemble, clips))


@pytest.mark.parametrize("precision", [1, 9])
def test_langevin_samples_a_gaussian_at_its_temperature(precision):
    chains = torch.zeros(3000, requires_grad=True)
    optimizer = LangevinDynamics([chains], 0.3, torch.Generator().manual_seed(0))
    for _ in range(200):
        chains.grad = precision * (chains.detach() - 1)
        optimizer.step()
    assert chains.detach().mean() == pytest.approx(1, abs=0.03)
    # The preconditioner follows the chain, which inflates the variance somewhat.
    assert 0.9 < chains.detach().var() / (TEMPERATURE / precision) < 1.6
