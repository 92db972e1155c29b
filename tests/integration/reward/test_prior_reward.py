"""--prior-reward: what the labels change of it, and what they leave."""

from pathlib import Path

import numpy as np
import pytest

import rlhf
from rlhf.config.components import Components
from rlhf.config.resolution import resolve_settings
from rlhf.core.answer import Label
from rlhf.core.transitions import Transitions
from rlhf.envs.registry import TASKS
from rlhf.evaluation.artifacts import make_episode
from rlhf.evaluation.episodes import read_checkpoint
from rlhf.reward.factory import make_reward_trainer
from tests.support.datasets import SLIDER
from tests.support.toy_envs import train_run


def make_clip(random):
    """Its true reward is observation 0, of which the correction's inputs hold no trace."""
    states = np.float32(random.normal(size=4) + 0.3 * random.normal(size=(9, 4)))
    rewards, states[:, 0] = states[1:, 0].copy(), 0
    clip = Transitions.create(states[:-1], np.zeros((8, 1), "f"), states[1:], np.zeros(8, bool))
    return clip.replace_arrays(true_rewards=rewards)


def compute_full_rewards(clip):
    return clip.true_rewards + clip.next_observations[:, 1]


def compute_effort(observation, action, info):
    return float(action[0])


def fit_and_correlate(**options):
    random, task = np.random.default_rng(0), TASKS["pendulum"]
    clips = [make_clip(random) for _ in range(160)]
    returns = [compute_full_rewards(clip).sum() for clip in clips]
    labels = [
        Label(
            pair_number=n,
            first_clip_id=n,
            second_clip_id=n + 30,
            preference=float(returns[n] > returns[n + 30]),
            rater_id=1,
        )
        for n in range(30)
    ]
    trainer = make_reward_trainer(task, resolve_settings(task, options), Components())
    trainer.fit(labels, clips.__getitem__, missed_fits=3)
    scores = [float(trainer.ensemble.score_transitions(clip).mean()) for clip in clips[60:]]
    return np.corrcoef(scores, returns[60:])[0, 1]


@pytest.mark.parametrize("network", ["additive", "mlp"])
def test_thirty_labels_add_the_missing_term(network):
    assert fit_and_correlate(prior_reward="env", reward_network=network) > 0.85  # either alone: 0.7


def test_without_a_prior_the_true_reward_stays_hidden():
    assert fit_and_correlate() < 0.8


def test_faulty_function_is_named_before_any_label_and_can_be_passed_again():
    with pytest.raises(rlhf.UserError, match="one reward per row"):
        train_run(prior_reward=lambda observations, *_: observations[0])
    with pytest.raises(rlhf.UserError, match="prior_reward="):
        rlhf.resume("run")
    assert rlhf.resume("run", prior_reward=lambda observations, *_: observations[:, 0]).labels == 12


def test_dashboard_renders_an_episode_without_a_prior_that_it_cannot_import(db):
    options = {"rater": "oracle", "labels": 4, "steps": 64, "envs": 2, "fit_updates": 1}
    run = rlhf.train(SLIDER, prior_reward=lambda *x: x[2][:, 0], isolation="none", **options)
    results, video = make_episode(db, *read_checkpoint(run.name, None))
    assert video and "trace" not in results


def test_labels_recorded_under_another_script_cannot_correct_the_environments_reward():
    options = {"steps": 64, "envs": 2, "fit_updates": 1, "isolation": "none"}
    rlhf.train(SLIDER, rater="oracle", labels=2, name="run", **options)
    Path("task.toml").write_text(f'env = "{SLIDER}"\nscript = "{__name__}:compute_effort"')
    with pytest.raises(rlhf.UserError, match="clips of 'run' hold the reward of"):
        rlhf.train("task.toml", labels_from="run", prior_reward="env", **options)


def test_loaded_reward_needs_the_environments_which_its_wrapper_supplies():
    train_run(prior_reward="env")
    reward, env = rlhf.load_reward("run"), rlhf.make_env("reacher")
    wrapped, action = reward.wrap(env), np.zeros(2, np.float32)
    before, _ = wrapped.reset(seed=0)
    after, value, *_, info = wrapped.step(action)
    assert value == pytest.approx(reward(before, action, after, env_rewards=info["true_reward"]))
    assert reward(before, action, after, env_rewards=info["true_reward"] + 1) > value
    with pytest.raises(rlhf.UserError, match="env_rewards="):
        reward(before, action, after)
