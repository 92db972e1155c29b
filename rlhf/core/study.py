"""A study's settings for invited raters. They can change during a run."""

import math
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

MAX_TEXT_LENGTH = 20_000
PROLIFIC_RETURN_URL = "https://app.prolific.com/submissions/complete?cc={code}"

_WITHOUT_CODE = "If empty, Prolific's participants are asked to return their submission."


def _term(group: str, default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"group": group}, **limits)


def _code(description: str) -> Any:
    return _term("Ending", "", description, max_length=100)


class Study(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    consent: str = _term(
        "Texts",
        "",
        "What raters agree to first. After a change, everyone is asked again.",
        max_length=MAX_TEXT_LENGTH,
    )
    instructions: str = _term(
        "Texts",
        "",
        "Shown before the first pair, and later on request.",
        max_length=MAX_TEXT_LENGTH,
    )
    quota: int = _term(
        "Work", 0, "Answers after which a rater is done; 0 for no limit.", ge=0, le=10**6
    )
    overlap: float = _term("Work", 0.1, "Share of pairs put to several raters.", ge=0, le=1)
    opinions: int = _term("Work", 3, "How many raters get such a pair.", ge=2, le=100)
    check_every: int = _term(
        "Work", 10, "One answer in this many is on a check pair, while any last.", ge=1, le=10**6
    )
    max_failed_checks: int = _term(
        "Work", 0, "A rater is stopped at this many wrong checks; 0 for never.", ge=0, le=10**6
    )
    completion_code: str = _code(
        "Shown at the end. If empty, each rater gets their own, except those from Prolific."
    )
    no_consent_code: str = _code(f"For those who decline consent. {_WITHOUT_CODE}")
    failed_check_code: str = _code(f"For those stopped by failed checks. {_WITHOUT_CODE}")
    full_code: str = _code(f"For those who find the study full. {_WITHOUT_CODE}")
    return_url: str = _term(
        "Ending",
        "",
        "Where raters are sent, with their code as {code}. Prolific needs none.",
        max_length=2000,
    )

    @field_validator("return_url")
    @classmethod
    def _validate_return_url(cls, url: str) -> str:
        if url and not re.fullmatch(r"https?://[^\s/]+\S*", url):
            raise ValueError("it must start with https:// or http://, and have no spaces")
        return url

    @field_validator("completion_code", "no_consent_code", "failed_check_code", "full_code")
    @classmethod
    def _extract_code(cls, text: str) -> str:
        """Prolific shows a code inside its completion URL, which is often pasted whole."""
        return text.removeprefix(PROLIFIC_RETURN_URL.removesuffix("{code}"))

    @field_validator("consent", "instructions")
    @classmethod
    def _normalize_newlines(cls, text: str) -> str:
        """Otherwise a browser's CRLF would create a new version of the same text."""
        return "\n".join(text.splitlines())

    def is_overlap_pair(self, pair_number: int) -> bool:
        """Return whether several raters get this pair. Such pairs are evenly spaced."""
        previous_count, count = (
            math.floor(n * self.overlap + 1e-9) for n in (pair_number - 1, pair_number)
        )
        return count > previous_count
