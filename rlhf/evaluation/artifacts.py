"""What the dashboard shows of a checkpoint: an episode, and a review of its reward model."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlhf.config.components import Components
from rlhf.config.tasks import load_task
from rlhf.core.answer import Label
from rlhf.core.errors import UserError
from rlhf.core.settings import Settings
from rlhf.core.transitions import Array, Transitions
from rlhf.evaluation.clip_videos import render_clips
from rlhf.evaluation.episodes import play_episode, restore_policy
from rlhf.evaluation.rewards import restore_trainer
from rlhf.networks.devices import configure_torch
from rlhf.reward.networks.ensemble import RewardEnsemble
from rlhf.reward.preference import compute_margin, draw_resample_weights, standardize_scores
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, judgments
from rlhf.storage.repositories.checkpoints import Checkpoint
from rlhf.storage.repositories.runs import Run

Result = tuple[dict[str, Any], bytes | None]  # data for the page, and a video

_BATCH_STEPS = 128
_MAX_TRACE_POINTS = 300
_GALLERY_SIZE = 6
_MAX_LABELS, _MAX_EXPENSIVE_LABELS = 2000, 400  # an even sample, if there are more


def make_episode(db: Database, run: Run, checkpoint: Checkpoint) -> Result:
    """Render a whole episode, with the predicted reward of each step."""
    task, ensemble, scores = load_task(run), None, []
    with suppress(UserError):  # the video does not need a reward that cannot be loaded
        ensemble = _restore_ensemble(run, checkpoint)
    results: dict[str, Any] = {"true_return": 0.0}

    def generate_render_states() -> Iterator[Array]:
        with task.make_env(sticky=run.settings.sticky, record=True) as env:
            steps = play_episode(env, restore_policy(run, task, checkpoint))
            while batch := list(islice(steps, _BATCH_STEPS)):
                transitions = Transitions.stack(batch)
                results["true_return"] += float(transitions.true_rewards.sum())
                if ensemble:
                    scores.append(ensemble.score_transitions(transitions))
                yield from transitions.arrays["render_states"]

    video = task.make_renderer().render_video(generate_render_states())
    if scores:
        results["trace"] = _compute_trace(all_scores := torch.cat(scores, dim=1), all_scores)
    return results, video


def make_review(db: Database, run: Run, checkpoint: Checkpoint) -> Result:
    """Find the labeled clips with the highest and lowest reward, and the disputed labels.

    The results name no rater, so that erasing one leaves nothing here.
    """
    ensemble = _restore_ensemble(run, checkpoint)
    with db.read() as tx:
        labels = judgments.list_labels(tx, run.id)
    if not (ensemble and labels):
        return {}, None
    count = min(len(labels), _MAX_EXPENSIVE_LABELS if ensemble.is_expensive else _MAX_LABELS)
    labels = [labels[index] for index in np.linspace(0, len(labels) - 1, count, dtype=int)]
    scores, without_frames = {}, set()
    with configure_torch():
        for clip_id in sorted(_get_clip_ids(labels)):
            scores[clip_id] = ensemble.score_transitions(clip := clips.fetch_clip(db, clip_id))
            if (states := clip.arrays["render_states"]).dtype == object and not states[0]:
                without_frames.add(clip_id)
    reference = torch.cat([*scores.values()], dim=1)

    by_clip = standardize_scores(reference, reference).split(
        [s.shape[1] for s in scores.values()], 1
    )
    means = {i: float(each.contiguous().mean()) for i, each in zip(scores, by_clip, strict=True)}
    distinct = {mean: i for i, mean in means.items()}  # a clip can be cut for several pairs
    ranked, size = (
        [distinct[mean] for mean in sorted(distinct)],
        min(_GALLERY_SIZE, len(distinct) // 2),
    )
    best, worst = ranked[::-1][:size], ranked[:size]
    probabilities = {label: _predict_held_out(run.settings, label, scores) for label in labels}
    errors = {label: abs(p - label.preference) for label, p in probabilities.items()}
    wrong = sorted((label for label in labels if errors[label] > 0.5), key=lambda x: -errors[x])
    disputed = [*{label.first_clip_id: label for label in wrong}.values()]

    shown = {*best, *worst, *_get_clip_ids(disputed)}
    render_clips(db, run, {*best, *worst})  # disputed clips are queued a page at a time
    return {
        "labels": count,
        "unfilmed": sorted(shown & without_frames),
        "best": best,
        "worst": worst,
        "disputed": [{"pair": x.pair_number, "chance": probabilities[x]} for x in disputed],
        "clips": {i: {"score": means[i], **_compute_trace(scores[i], reference)} for i in shown},
    }, None


def _restore_ensemble(run: Run, checkpoint: Checkpoint) -> RewardEnsemble | None:
    """Raises `UserError` if this process cannot load the run's network or its prior reward."""
    components = Components(trusted=run.trusted)
    components.load_component("prior_reward", run.settings.prior_reward)
    trainer = restore_trainer(run, checkpoint, components)
    return trainer.ensemble if trainer.is_fitted else None


def _get_clip_ids(labels: list[Label]) -> set[int]:
    return {i for label in labels for i in (label.first_clip_id, label.second_clip_id)}


def _predict_held_out(s: Settings, label: Label, scores: dict[int, Tensor]) -> float:
    """Return the probability that the first clip is better, by the members least trained on it."""
    weights = torch.tensor(draw_resample_weights(s.resample, s.seed, label.pair_number, s.members))
    pair = torch.stack([scores[label.first_clip_id], scores[label.second_clip_id]], dim=1)
    return float(compute_margin(pair, s.length_power)[weights == weights.min()].mean().sigmoid())


def _compute_trace(scores: Tensor, reference: Tensor) -> dict[str, list[float]]:
    """(members, steps) -> their mean and standard deviation, standardized over `reference`."""
    members = standardize_scores(scores, reference)
    lines = torch.stack([members.mean(0), members.std(0, correction=0)])
    point_count = min(_MAX_TRACE_POINTS, lines.shape[1])
    mean, std = (
        torch.nn.functional.adaptive_avg_pool1d(lines, point_count).double().round(decimals=2)
    )
    return {"mean": mean.tolist(), "spread": std.tolist()}
