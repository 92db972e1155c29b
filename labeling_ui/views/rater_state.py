"""The state of a rater's page. It never contains a score or another rater's answer."""

from typing import Any

import sqlalchemy as sa
from flask import url_for

from rlhf.storage.repositories import clips, judgments, leases, pairs, raters, runs
from rlhf.storage.repositories.leases import Lease
from rlhf.storage.repositories.raters import Rater
from rlhf.storage.repositories.runs import Run
from rlhf.storage.services import pair_assignment, participation, studies

State = dict[str, Any]


def refresh_state(tx: sa.Connection, rater: Rater, away: bool = False) -> State:
    """Assign pairs and return the state. If `away`, assign none: idle tabs must not block pairs."""
    rater, run = raters.get_rater(tx, rater.id), runs.get_run(tx, rater.run_id)
    label_count = judgments.count_labels(tx, run.id).labels
    gate = _check_gates(tx, run, rater, label_count)
    raters.record_presence(tx, rater, not (gate or away))
    rater_leases: list[Lease] = []
    if gate:
        leases.release_leases(tx, rater)
    elif away:
        offers = pair_assignment.select_offers(tx, run, rater, label_count)
        rater_leases = [leases.to_lease(offer) for offer in offers if not offer.never_leased]
        gate = {"phase": "away"} if offers and not rater_leases else {}
    else:
        rater_leases = pair_assignment.assign_pairs(tx, run, rater, label_count)

    state = {
        "phase": "comparing" if rater_leases else _get_waiting_phase(tx, run, rater, label_count),
        "pairs": _serialize_leases(tx, rater_leases),
        "steps": run.steps,
        "total_steps": run.schedule.steps,
        "undo": judgments.find_undoable_judgment_id(tx, rater),
    }
    if rater.is_guest:
        state |= {"answers": rater.completed_count, "quota": run.study.quota}
        return state | {"code": rater.completion_code} | gate
    clip_id = clips.find_latest_episode_id(tx, run.id) if run.status == "finished" else None
    state["result"] = clip_id and url_for("study.send_clip_video", clip_id=clip_id)
    state["can_unfinish"] = bool(run.finish_snapshot and not rater_leases)
    return state | {"labels": label_count, "total_labels": run.schedule.labels} | gate


def _check_gates(tx: sa.Connection, run: Run, rater: Rater, label_count: int) -> State:
    """Return the state of the screen that the rater must see in place of pairs, or {} if none."""
    if not rater.is_guest:
        return {"phase": "excluded"} if rater.excluded else {}
    study = run.study
    version = studies.get_consent_version(tx, run.id) if study.consent else 0
    consented = not version or studies.has_consented(tx, rater, version)
    if outcome := _get_outcome(tx, run, rater, label_count, consented):
        ending = participation.end_participation(tx, study, rater, outcome)
        return {"phase": outcome, "undo": None, **ending._asdict()}
    if not rater.arrived:
        raters.update_rater(tx, rater, arrived=True)
    if not consented:
        return {"phase": "consent", "version": version, "text": study.consent, "undo": None}
    if study.instructions and not rater.instructions_read:
        return {"phase": "instructions", "text": study.instructions, "undo": None}
    return {}


def _get_outcome(
    tx: sa.Connection, run: Run, rater: Rater, label_count: int, consented: bool
) -> participation.Outcome | None:
    """Return how a guest's participation has ended, or None if it has not."""
    if participation.has_failed_checks(tx, run.study, rater):
        return "failed"
    has_worked = rater.completed_count or rater.completion_code
    if rater.declined and not consented:
        return "done" if has_worked else "declined"
    if rater.is_exhausted(run.study.quota) or not studies.has_work(tx, run, label_count):
        # A participant who consented but was never assigned a pair also gets a code.
        return "done" if has_worked or (consented and rater.arrived) else "full"
    return None


def _get_waiting_phase(tx: sa.Connection, run: Run, rater: Rater, label_count: int) -> str:
    if pairs.count_remaining_answers(tx, run.id, "comparison"):
        return "others"
    if run.status == "finished":
        return "finished" if run.trainer or clips.find_latest_episode_id(tx, run.id) else "closed"
    if not run.trainer:
        return "paused" if rater.is_guest else "stopped"
    if run.control_request:
        return "paused"
    if label_count >= run.schedule.labels:
        return "finishing"
    leased_count = leases.count_leases_of_others(tx, rater).get("training", 0)
    if label_count + leased_count >= run.labels_released and run.steps:
        return "others" if run.labels_released == run.schedule.labels else "practising"
    if pairs.count_remaining_answers(tx, run.id) > leased_count:
        return "rendering"
    return "practising" if run.steps else "others" if leased_count else "starting"


def _serialize_leases(tx: sa.Connection, rater_leases: list[Lease]) -> list[State]:
    sides = [{"left": each.left_clip_id, "right": each.right_clip_id} for each in rater_leases]
    ends = clips.get_end_fractions(tx, [id_ for ids in sides for id_ in ids.values()])
    return [
        {
            "id": lease.pair_id,
            "attempt": lease.attempt,
            "practice": lease.purpose == "practice",
            "ends": {side: ends.get(clip_id) for side, clip_id in ids.items()},
            **{s: url_for("rating.send_pair_video", pair_id=lease.pair_id, side=s) for s in ids},
        }
        for lease, ids in zip(rater_leases, sides, strict=True)
    ]
