"""Assigning pairs to a rater: practice first, then a fair share of open pairs, with checks."""

import secrets

import sqlalchemy as sa

from rlhf.storage.repositories import leases, raters
from rlhf.storage.repositories.leases import Lease, Offer
from rlhf.storage.repositories.raters import Rater
from rlhf.storage.repositories.runs import Run

_QUEUE_SIZE = 3  # the displayed pair, and two that are preloaded


def assign_pairs(tx: sa.Connection, run: Run, rater: Rater, label_count: int) -> list[Lease]:
    """Lease the pairs that `select_offers` returns, each on random sides."""
    offers = select_offers(tx, run, rater, label_count)
    return leases.acquire_leases(tx, rater, offers, lambda: bool(secrets.randbits(1)))


def select_offers(tx: sa.Connection, run: Run, rater: Rater, label_count: int) -> list[Offer]:
    """Return the rater's next pairs, given the run's `label_count`, without leasing them."""
    study, max_count = run.study, _QUEUE_SIZE
    if rater.is_guest:
        is_new = not rater.completed_count
        if is_new and (practice := leases.list_offers(tx, rater, "practice", max_count)):
            return practice
        if study.quota:
            max_count = max(0, min(max_count, study.quota - rater.completed_count))

    other_leases = leases.count_leases_of_others(tx, rater)
    present_count = max(1, raters.count_present_raters(tx, run.id))
    leased_count = other_leases.get("training", 0) + other_leases.get("comparison", 0)
    # Enough offers to tell whether every present rater's queue can be filled.
    offer_limit = _QUEUE_SIZE + max(0, _QUEUE_SIZE * (present_count - 1) - leased_count)
    # A lease on a training pair reserves a label.
    label_capacity = run.labels_released - label_count - other_leases.get("training", 0)
    offers = leases.list_offers(tx, rater, "comparison", offer_limit)
    if label_capacity > 0 and run.settings.needs_person:
        offers += leases.list_offers(tx, rater, "training", min(label_capacity, offer_limit))
    held_count = sum(not offer.expired for offer in offers)
    fair_share = max(1, (len(offers) + leased_count) // present_count, held_count)
    checks_due = (rater.completed_count + (study.check_every + 1) // 2) // study.check_every
    if rater.is_guest and rater.check_count < checks_due:
        checks = leases.list_offers(tx, rater, "check", 1)
        offers, fair_share = checks + offers, fair_share + len(checks)
    return sorted(offers, key=lambda offer: offer[:3])[: min(max_count, fair_share)]
