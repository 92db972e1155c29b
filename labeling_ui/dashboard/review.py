"""A reward model's predictions, prepared for templates: disputed judgments and reward traces."""

import math
from typing import Any, NamedTuple

import sqlalchemy as sa

from rlhf.storage.database import Database
from rlhf.storage.repositories import clips, jobs, judgments, raters

_PAGE_SIZE = 6


class Dispute(NamedTuple):
    judgment: judgments.Judgment
    rater_name: str
    predicted: float | None  # the reward model's probability that the first clip is better
    original_target: float | None  # the rater's, before any correction


class DisputePage(NamedTuple):
    disputes: list[Dispute]
    number: int  # from 1
    page_count: int
    total_counts: dict[str, int]  # of the lists "disputed" and "corrected"
    end_fractions: dict[int, float | None]  # of the page's clips that have a video


def get_dispute_page(
    tx: sa.Connection, run_id: int, results: dict[str, Any], list_name: str, number: int
) -> DisputePage:
    """Return a page of the judgments that a review's `results` dispute, or of all corrected ones.

    A disputed judgment stays listed once corrected, so that the page does not change under a click.
    """
    predicted = {row["pair"]: row["chance"] for row in results.get("disputed", [])}
    ranks = {pair_number: rank for rank, pair_number in enumerate(predicted)}
    disputed = [
        each
        for each in judgments.list_pair_judgments(tx, run_id, [*predicted])
        if (target := _get_original_target(each)) is not None
        and (
            each.effective_answer != each.answer or abs(predicted[each.pair_number] - target) > 0.5
        )
    ]
    lists = {
        "disputed": sorted(disputed, key=lambda each: ranks[each.pair_number]),
        "corrected": judgments.list_corrected_judgments(tx, run_id),
    }
    page_count = max(1, math.ceil(len(lists[list_name]) / _PAGE_SIZE))
    number = min(max(1, number), page_count)
    disputes = [
        Dispute(
            each,
            raters.get_rater(tx, each.rater_id).name,
            predicted.get(each.pair_number),
            _get_original_target(each),
        )
        for each in lists[list_name][_PAGE_SIZE * (number - 1) : _PAGE_SIZE * number]
    ]
    clip_ids = [*_get_clip_ids(disputes), *results.get("best", []), *results.get("worst", [])]
    counts = {name: len(each) for name, each in lists.items()}
    return DisputePage(disputes, number, page_count, counts, clips.get_end_fractions(tx, clip_ids))


def request_videos(db: Database, run_id: int, page: DisputePage, results: dict[str, Any]) -> None:
    """Queue the page's clips that have no video, and that the review found to have frames."""
    with_frames = {int(id_) for id_ in results.get("clips", [])} - {*results.get("unfilmed", [])}
    if missing := (_get_clip_ids(page.disputes) & with_frames) - {*page.end_fractions}:
        with db.write(run_id) as tx:
            jobs.add_missing_jobs(tx, run_id, missing)


def _get_original_target(judgment: judgments.Judgment) -> float | None:
    return judgment._replace(effective_answer=judgment.answer).target


def _get_clip_ids(disputes: list[Dispute]) -> set[int]:
    return {id_ for d in disputes for id_ in (d.judgment.first_clip_id, d.judgment.second_clip_id)}


def to_svg_points(trace: dict[str, list[float]]) -> dict[str, str]:
    """Return a reward trace's line and band in a 100 x 40 box, which spans -limit to limit."""
    steps = list(zip(trace["mean"], trace["spread"], strict=True))
    steps *= 1 + (len(steps) == 1)
    limit = math.ceil(max(2, *(abs(mean) + spread for mean, spread in steps)))
    scale = 20 / limit

    def format_points(sign: int) -> list[str]:
        return [
            f"{100 * index / (len(steps) - 1):.1f},{20 - scale * (mean + sign * spread):.1f}"
            for index, (mean, spread) in enumerate(steps)
        ]

    band = format_points(1) + format_points(-1)[::-1]
    return {"line": " ".join(format_points(0)), "band": " ".join(band), "limit": str(limit)}
