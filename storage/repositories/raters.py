"""A run's raters, and their presence."""

import re
import secrets
import time
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from rlhf.core.errors import UserError, format_suggestion
from rlhf.core.text import fold_name
from rlhf.storage.repositories import runs
from rlhf.storage.repositories.runs import Run
from rlhf.storage.schema import raters

Role = Literal["researcher", "invited", "participant", "synthetic", "earlier"]

RESEARCHER_NAME = "local"
MAX_RATERS = 10_000  # per run
PROLIFIC_ID = re.compile("[0-9a-f]{24}")
NO_REJOIN = "none"  # a `rejoin_hash` that nothing matches; null means an earlier release
_PRESENCE_TIMEOUT_SECONDS = 20


class Rater(NamedTuple):
    id: int
    uid: str
    run_id: int
    name: str
    person_id: str
    role: Role
    revoked: bool
    excluded: bool
    arrived: bool
    declined: bool
    instructions_read: bool
    seen_at: float
    completion_code: str | None
    completed_count: int
    check_count: int
    answer_count: int
    label_count: int
    error_rate: float | None
    flagged: bool
    rejoin_hash: str | None

    @property
    def is_guest(self) -> bool:
        return self.role in ("invited", "participant")

    @property
    def is_from_prolific(self) -> bool:
        """Whether they joined with a Prolific id in the parameter PROLIFIC_PID."""
        has_id = self.role == "participant" and bool(PROLIFIC_ID.fullmatch(self.name))
        return has_id and self.rejoin_hash != NO_REJOIN

    def is_exhausted(self, quota: int) -> bool:
        """Return whether a guest gets no more pairs. The "can't tell" cap bounds rendering."""
        cant_tell_count = self.answer_count - self.label_count
        return (
            self.excluded
            or 0 < quota <= self.completed_count
            or cant_tell_count >= 30 + 3 * self.label_count
        )


_FIELDS = [raters.c[name] for name in Rater._fields]
SELECT_RATERS = sa.select(*_FIELDS)


def list_raters(tx: sa.Connection, run_id: int, *conditions: sa.ColumnElement[bool]) -> list[Rater]:
    query = SELECT_RATERS.where(raters.c.run_id == run_id, *conditions).order_by(raters.c.id)
    return [Rater(*row) for row in tx.execute(query)]


def get_rater(tx: sa.Connection, rater_id: int) -> Rater:
    row = tx.execute(SELECT_RATERS.where(raters.c.id == rater_id)).first()
    if row is None:
        raise UserError("That rater has been erased.")
    return Rater(*row)


def find_rater(tx: sa.Connection, run_id: int, name: str) -> Rater | None:
    return next(iter(list_raters(tx, run_id, raters.c.name == name)), None)


def get_rater_by_name(tx: sa.Connection, run_id: int, name: str) -> Rater:
    """Return the rater with this name, in any equivalent spelling, or raise `UserError`."""
    if rater := find_rater(tx, run_id, name):
        return rater
    for rater in list_raters(tx, run_id):
        if fold_name(rater.name) == fold_name(name.strip()):
            return rater
    hint = format_suggestion(name, (rater.name for rater in list_raters(tx, run_id)))
    raise UserError(f"This run has no rater named {name!r}.{hint} `rlhf raters list` lists them.")


def get_or_create_rater(tx: sa.Connection, run_id: int, name: str, role: Role) -> Rater:
    return find_rater(tx, run_id, name) or _insert_rater(tx, run_id, name, role)


def get_or_create_researcher(tx: sa.Connection, run_id: int) -> Rater:
    return get_or_create_rater(tx, run_id, RESEARCHER_NAME, "researcher")


def invite_raters(
    tx: sa.Connection, run_id: int, names: list[str], unnamed_count: int
) -> list[Rater]:
    """Add invited raters with `names`, and `unnamed_count` more that are named rater-N."""
    used_names = {RESEARCHER_NAME, *(fold_name(rater.name) for rater in list_raters(tx, run_id))}
    names = [name.strip() for name in names]
    if unnamed_count < 0 or not 0 < unnamed_count + len(names) <= MAX_RATERS + 1 - len(used_names):
        raise UserError(f"Invite at least one rater. A run has at most {MAX_RATERS:,}.")
    for name in names:
        if not (0 < len(name) <= 100 and name.isprintable()) or name.startswith("-"):
            raise UserError(
                f"{name[:100]!r} cannot name a rater. Use 1 to 100 printable characters, with no "
                "leading dash."
            )
        if fold_name(name) in used_names:
            raise UserError(f"This run already has a rater named {name!r}.")
        used_names.add(fold_name(name))
    last_number = max(
        runs.get_run(tx, run_id).erased_rater_number, *map(parse_generated_number, used_names)
    )
    names += [f"rater-{last_number + offset}" for offset in range(1, unnamed_count + 1)]
    return [_insert_rater(tx, run_id, name, "invited") for name in names]


def parse_generated_number(name: str) -> int:
    """Return N for the name rater-N, and otherwise 0."""
    match = re.fullmatch(r"rater-([0-9]{1,9})", name, re.IGNORECASE)
    return int(match[1]) if match else 0


def normalize_participant_id(participant_id: str) -> str:
    """Return the id stripped and lowercased, or raise `UserError` if it is invalid."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name := participant_id.strip().lower()):
        raise UserError(
            "A participant id is up to 64 letters, digits, dots, dashes or underscores."
        )
    return name


def get_error_rates(run: Run, run_raters: list[Rater]) -> dict[int, float]:
    """Return, by rater id, the estimated error rates that the run's fits should use."""
    return {r.id: r.error_rate for r in run_raters if r.error_rate and run.settings.weigh_raters}


def count_raters(tx: sa.Connection, run_id: int) -> int:
    return tx.execute(sa.select(sa.func.count()).where(raters.c.run_id == run_id)).scalar_one()


def has_guests(tx: sa.Connection, run: Run) -> bool:
    """Return whether links to the run may have been distributed."""
    guests = raters.c.run_id == run.id, raters.c.role.in_(["invited", "participant"])
    return run.enrollment_open or bool(tx.scalar(sa.select(sa.exists().where(*guests))))


def is_present(run_id: int) -> sa.ColumnElement[bool]:
    """Build the condition that a rater's page is open and active."""
    return (raters.c.run_id == run_id) & (
        raters.c.seen_at > time.time() - _PRESENCE_TIMEOUT_SECONDS
    )


def count_present_raters(tx: sa.Connection, run_id: int) -> int:
    return tx.execute(sa.select(sa.func.count()).where(is_present(run_id))).scalar_one()


def record_presence(tx: sa.Connection, rater: Rater, present: bool) -> None:
    seen_at = time.time() if present else 0
    if abs(seen_at - rater.seen_at) > _PRESENCE_TIMEOUT_SECONDS / 2:  # so most polls write nothing
        update_rater(tx, rater, seen_at=seen_at)


def update_rater(tx: sa.Connection, rater: Rater, **values: Any) -> None:
    tx.execute(raters.update().where(raters.c.id == rater.id).values(values))


def _insert_rater(tx: sa.Connection, run_id: int, name: str, role: Role) -> Rater:
    values = {"uid": secrets.token_hex(8), "run_id": run_id, "name": name, "role": role}
    values["person_id"] = secrets.token_hex(16)
    return Rater(*tx.execute(raters.insert().returning(*_FIELDS), values).one())
