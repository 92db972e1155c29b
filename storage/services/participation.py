"""How a guest's participation ends, and the code and URL that they are then given."""

import secrets
from typing import Literal, NamedTuple
from urllib.parse import quote

import sqlalchemy as sa

from rlhf.core.study import PROLIFIC_RETURN_URL, Study
from rlhf.storage import schema
from rlhf.storage.repositories import judgments, raters
from rlhf.storage.repositories.raters import Rater

Outcome = Literal["done", "declined", "failed", "full"]


class Ending(NamedTuple):
    """The field names are keys of the rating page's state."""

    code: str | None
    return_url: str | None
    from_prolific: bool


def has_failed_checks(tx: sa.Connection, study: Study, rater: Rater) -> bool:
    """Return whether the rater reached `max_failed_checks` before they had finished."""
    if rater.completion_code or not 0 < study.max_failed_checks <= rater.check_count:
        return False
    conditions = schema.judgments.c.rater_id == rater.id, schema.pairs.c.purpose == "check"
    checks = [j for j in judgments.list_judgments(tx, rater.run_id, *conditions) if j.is_scored]
    return sum(each.preference != each.expected for each in checks) >= study.max_failed_checks


def end_participation(tx: sa.Connection, study: Study, rater: Rater, outcome: Outcome) -> Ending:
    """Return the rater's ending, and store their completion code.

    Prolific accepts only the study's own codes, so its participants never get a generated one.
    """
    code = _get_code(study, outcome)
    if outcome == "done":
        if not (code or rater.is_from_prolific):
            code = rater.completion_code or secrets.token_hex(4).upper()
        if code and code != rater.completion_code:
            raters.update_rater(tx, rater, completion_code=code)
    return _build_ending(study, code, rater.is_from_prolific)


def get_refusal(study: Study, from_prolific: bool) -> Ending:
    """Return the ending of someone who cannot join, because the study is full or closed."""
    return _build_ending(study, _get_code(study, "full"), from_prolific)


def _get_code(study: Study, outcome: Outcome) -> str:
    return {
        "done": study.completion_code,
        "declined": study.no_consent_code,
        "failed": study.failed_check_code,
        "full": study.full_code,
    }[outcome]


def _build_ending(study: Study, code: str, from_prolific: bool) -> Ending:
    template = study.return_url or PROLIFIC_RETURN_URL * from_prolific
    url = code and template.replace("{code}", quote(code, safe=""))
    return Ending(code or None, url or None, from_prolific)
