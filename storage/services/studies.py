"""A run's study: its settings, consent records, and enrollment."""

import hashlib
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.settings import validate_model
from rlhf.core.study import Study
from rlhf.storage import schema
from rlhf.storage.repositories import pairs, raters, runs
from rlhf.storage.repositories.raters import Rater
from rlhf.storage.repositories.runs import Run
from rlhf.storage.schema import consent_texts, consents
from rlhf.storage.services import participation

RATERS_EXHAUSTED_MESSAGE = (
    "No invited rater can give more. Add raters, raise the quota, or rate it yourself."
)


class StudyFullError(UserError):
    def __init__(self) -> None:
        super().__init__("This study needs no more participants. Thank you for your interest.")


class ParticipantExistsError(UserError):
    """The id has joined before, and no credential shows that this is the same person."""

    MESSAGE = (
        "That participant id is already in use. If it is yours, open the study link in the browser "
        "that you first used, or ask the researcher for a personal link (they can make one with "
        "“rlhf raters relink”)."
    )

    def __init__(self, rater: Rater) -> None:
        super().__init__(self.MESSAGE)
        self.rater = rater


def update_study(tx: sa.Connection, run_id: int, changes: Mapping[str, Any]) -> Study:
    """Validate and store `changes`. New consent text or instructions are shown to all again."""
    previous = runs.get_run(tx, run_id).study
    study = validate_model(Study, previous.model_dump() | dict(changes))
    if study.consent and study.consent != previous.consent:
        version = get_consent_version(tx, run_id) + 1
        tx.execute(
            consent_texts.insert(), {"run_id": run_id, "version": version, "text": study.consent}
        )
    if study.instructions != previous.instructions:
        tx.execute(schema.raters.update().filter_by(run_id=run_id).values(instructions_read=False))
    runs.update_run(tx, run_id, study=study.model_dump())
    return study


def get_consent_version(tx: sa.Connection, run_id: int) -> int:
    """Return the current consent text's version, from 1, or 0 if there has been none."""
    query = sa.select(sa.func.max(consent_texts.c.version)).where(consent_texts.c.run_id == run_id)
    return tx.scalar(query) or 0


def list_consent_texts(tx: sa.Connection, run_id: int) -> list[dict[str, Any]]:
    query = sa.select(consent_texts.c.version, consent_texts.c.text).filter_by(run_id=run_id)
    return [row._asdict() for row in tx.execute(query.order_by(consent_texts.c.version))]


def has_consented(tx: sa.Connection, rater: Rater, version: int) -> bool:
    query = sa.select(consents.c.id).filter_by(rater_id=rater.id, version=version)
    return tx.scalar(query) is not None


def record_consent(tx: sa.Connection, rater: Rater, version: int) -> None:
    """Store the rater's consent. Raises `UserError` unless `version` is the current one."""
    if not 0 < version == get_consent_version(tx, rater.run_id):
        raise UserError("The text has just changed. Please read it again.")
    if not has_consented(tx, rater, version):
        tx.execute(consents.insert(), {"rater_id": rater.id, "version": version})
    raters.update_rater(tx, rater, declined=False)


def has_work(tx: sa.Connection, run: Run, label_count: int) -> bool:
    """Return whether the run needs human answers, now or later in training."""
    needs_labels = (
        run.settings.needs_person and label_count < run.schedule.labels and run.status != "finished"
    )
    return needs_labels or pairs.count_remaining_answers(tx, run.id, "comparison") > 0


def are_raters_exhausted(tx: sa.Connection, run: Run) -> bool:
    """Return whether enrollment is closed, and no guest can give another answer."""
    guests = [rater for rater in raters.list_raters(tx, run.id) if rater.is_guest]
    exhausted = (
        rater.revoked
        or rater.declined
        or rater.is_exhausted(run.study.quota)
        or participation.has_failed_checks(tx, run.study, rater)
        for rater in guests
    )
    return bool(guests) and not run.enrollment_open and all(exhausted)


def join_study(
    tx: sa.Connection,
    run: Run,
    participant_id: str,
    label_count: int,
    *,
    from_prolific: bool = False,
    session_id: str = "",
) -> Rater:
    """Add a participant, or return a Prolific participant who has joined before.

    `from_prolific` means that the id arrived as PROLIFIC_PID, beside any `session_id`. Rejoining
    needs the first join's session id, if it had one. Any other known id raises ParticipantExists.
    """
    name = raters.normalize_participant_id(participant_id)
    can_rejoin = from_prolific and raters.PROLIFIC_ID.fullmatch(name)
    rejoin_hash = _hash_session(name, session_id) if can_rejoin else raters.NO_REJOIN
    existing = raters.find_rater(tx, run.id, name)
    if name == raters.RESEARCHER_NAME or (
        existing and (existing.role != "participant" or existing.revoked)
    ):
        raise UserError("That participant id cannot take part in this study.")
    if existing:
        if can_rejoin and existing.rejoin_hash in (None, _hash_session(name, ""), rejoin_hash):
            return existing
        raise ParticipantExistsError(existing)
    if not can_enroll(tx, run, label_count):
        raise StudyFullError
    rater = raters.get_or_create_rater(tx, run.id, name, "participant")
    raters.update_rater(tx, rater, rejoin_hash=rejoin_hash)
    return raters.get_rater(tx, rater.id)


def can_enroll(tx: sa.Connection, run: Run, label_count: int) -> bool:
    has_capacity = run.enrollment_open and raters.count_raters(tx, run.id) < raters.MAX_RATERS
    return has_capacity and has_work(tx, run, label_count)


def list_prolific_warnings(study: Study) -> list[str]:
    """Return what a study lacks for Prolific, where it must be set before publishing."""
    warnings = {
        "Set the completion code to the one that Prolific shows for the study. It accepts no "
        "other, so its participants get none until then.": not study.completion_code,
        "Set a quota, so that every participant gives the same number of answers for their "
        "payment.": not study.quota,
    }
    return [message for message, applies in warnings.items() if applies]


def _hash_session(name: str, session_id: str) -> str:
    """Independent of the run, so that it still matches after an export and import."""
    return hashlib.sha256(f"{name}:{session_id}".encode()).hexdigest()
