"""Erasing one person from the database, and from the copies that upgrades have made of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from rlhf.core.errors import UserError
from rlhf.core.text import fold_name
from rlhf.storage import schema, upgrade_copies
from rlhf.storage.database import Database
from rlhf.storage.repositories import raters, runs
from rlhf.storage.services import exclusion
from rlhf.storage.sqlite import SQLite

_PERSON_COLUMNS = "person_id", "person", "uid"  # from schemas 0007, 0005 and 0003
RETENTION_NOTICE = (
    "Earlier backups and exports still hold their data, and saved agents and rewards were "
    "shaped by their answers."
)


@dataclass(frozen=True)
class RaterEntry:
    """One rater of one run."""

    run: str
    name: str
    answer_count: int
    file: str  # an upgrade copy's path; empty for the live database
    id: int
    person_id: str
    role: str

    def __str__(self) -> str:
        location = f" (in the copy {self.file})" if self.file else ""
        return f"{self.run}: {self.name}, with {self.answer_count:,} answers{location}"

    def has_id(self, name: str) -> bool:
        """Return whether `name` is this rater's, or inherited as "NAME in RUN"."""
        own_name, name = fold_name(self.name), fold_name(name)
        return own_name == name or (self.role == "earlier" and own_name.startswith(f"{name} in "))


@dataclass(frozen=True)
class ErasurePlan:
    name: str
    entries: list[RaterEntry]  # to be erased
    namesakes: list[RaterEntry]  # other people with the same name or id, who are kept

    @property
    def run_names(self) -> list[str]:
        return list(dict.fromkeys(entry.run for entry in self.entries))


def plan_erasure(db: Database, run_name: str, name: str, shared_id: bool = False) -> ErasurePlan:
    """List what erasing the rater `name` of `run_name` would remove. Nothing is changed.

    That run may have been deleted. With `shared_id`, the name means one person in every run.
    """
    with db.read() as tx:
        entries = _list_entries(tx)
    for path in _list_copies(db):
        with _open_copy(path) as copy, copy.read() as tx:
            entries += _list_entries(tx, str(path))
    target = _find_target(db, entries, run_name, name := name.strip())
    target_entries = [entry for entry in entries if entry.person_id == target.person_id]
    if any(entry.role == "researcher" for entry in target_entries):
        raise UserError("The researcher cannot be erased. Exclude their answers instead.")
    if any(entry.role == "synthetic" for entry in target_entries):
        raise UserError(f"{target.name} is a synthetic rater, and cannot be erased.")

    bare_name = target.name.partition(" in ")[0] if target.role == "earlier" else target.name
    protected = {entry.person_id for entry in entries if entry.role in ("researcher", "synthetic")}
    namesake_ids = {entry.person_id for entry in entries if entry.has_id(bare_name)} - protected
    person_ids = {target.person_id} | (namesake_ids if shared_id else set())
    return ErasurePlan(
        target.name,
        [entry for entry in entries if entry.person_id in person_ids],
        [entry for entry in entries if entry.person_id in namesake_ids - person_ids],
    )


def execute_erasure(db: Database, plan: ErasurePlan) -> None:
    """Delete the planned raters. The live database is last, so that a rerun can finish the job."""
    person_ids = {entry.person_id for entry in plan.entries}
    if db.is_file:
        upgrade_copies.delete_incomplete_copies(Path(db.name))
    for path in dict.fromkeys(entry.file for entry in plan.entries if entry.file):
        with _open_copy(Path(path)) as copy:
            with copy.write(None) as tx:
                rater_ids = [entry.id for entry in plan.entries if entry.file == path]
                _increment_label_set_versions(tx, rater_ids)
                _delete_raters(tx, rater_ids)
            copy.compact()
    with db.write() as tx:
        query = raters.SELECT_RATERS.where(schema.raters.c.person_id.in_(person_ids))
        for rater in [raters.Rater(*row) for row in tx.execute(query)]:
            exclusion.set_excluded(tx, rater, True)
            previous_number = runs.get_run(tx, rater.run_id).erased_rater_number
            number = max(previous_number, raters.parse_generated_number(rater.name))
            runs.update_run(tx, rater.run_id, erased_rater_number=number)
            if rater.label_count:
                runs.update_run(tx, rater.run_id, exclusion_snapshot=None)
            _delete_raters(tx, [rater.id])
    db.compact()


def _find_target(db: Database, entries: list[RaterEntry], run_name: str, name: str) -> RaterEntry:
    """Apply the first rule that matches, so that an exact name in the live run always wins."""
    live = [entry for entry in entries if not entry.file]
    in_run = [entry for entry in live if entry.run == run_name]
    inherited_name = fold_name(f"{name} in {run_name}")
    for matches in (
        [entry for entry in in_run if entry.name == name],
        [entry for entry in in_run if fold_name(entry.name) == fold_name(name)],
        [entry for entry in in_run if entry.has_id(name)],
        [e for e in live if e.role == "earlier" and fold_name(e.name) == inherited_name],
        [entry for entry in entries if entry.run == run_name and entry.has_id(name)],
    ):
        if len({entry.person_id for entry in matches}) > 1:
            listing = "; ".join(map(str, matches))
            raise UserError(f"{name!r} matches several people ({listing}). Name one of those.")
        if matches:
            return matches[0]
    with db.read() as tx:
        run_id = runs.get_run_by_name(tx, run_name).id
        raters.get_rater_by_name(tx, run_id, name)  # raises, suggesting a similar name
    raise UserError(f"{name!r} joined {run_name!r} just now. Try again.")


def _list_entries(tx: sa.Connection, file: str = "") -> list[RaterEntry]:
    """Read any released schema. Before 0003 there were no guests."""
    columns = _get_column_names(tx, "raters")
    if "uid" not in columns:
        return []
    rater, judgment = schema.raters.c, schema.judgments.c
    answer_count = sa.select(sa.func.count()).where(
        judgment.rater_id == rater.id, schema.NOT_RETRACTED
    )
    person_column = next(name for name in _PERSON_COLUMNS if name in columns)
    person = sa.literal_column(f"raters.{person_column}", sa.Text)
    fields = schema.runs.c.name, rater.name, answer_count.scalar_subquery(), sa.literal(file)
    query = sa.select(*fields, rater.id, person, rater.role)
    rows = tx.execute(query.join_from(schema.raters, schema.runs).order_by(rater.id))
    return [RaterEntry(*row) for row in rows]


def _increment_label_set_versions(tx: sa.Connection, rater_ids: list[int]) -> None:
    """Invalidate the rewards of these raters' runs. Before 0007 the column was named `roster`."""
    name = "roster" if "roster" in _get_column_names(tx, "runs") else "label_set_version"
    table = sa.table("runs", sa.column("id"), sa.column(name, sa.Integer))
    run_ids = sa.select(schema.raters.c.run_id).where(schema.raters.c.id.in_(rater_ids))
    tx.execute(table.update().where(table.c.id.in_(run_ids)).values({name: table.c[name] + 1}))


def _get_column_names(tx: sa.Connection, table_name: str) -> set[str]:
    return {column["name"] for column in sa.inspect(tx).get_columns(table_name)}


def _delete_raters(tx: sa.Connection, rater_ids: list[int]) -> None:
    """Delete the raters and every row that refers to them, in any released schema."""
    judgment_ids = sa.select(schema.judgments.c.id).where(
        schema.judgments.c.rater_id.in_(rater_ids)
    )
    table_names = sa.inspect(tx).get_table_names()
    for table in reversed(schema.metadata.sorted_tables):
        if table.name in table_names and "judgment_id" in table.c:
            tx.execute(table.delete().where(table.c.judgment_id.in_(judgment_ids)))
        if table.name in table_names and "rater_id" in table.c:
            tx.execute(table.delete().where(table.c.rater_id.in_(rater_ids)))
    tx.execute(schema.raters.delete().where(schema.raters.c.id.in_(rater_ids)))


def _list_copies(db: Database) -> list[Path]:
    return upgrade_copies.list_copies(Path(db.name)) if db.is_file else []


@contextmanager
def _open_copy(path: Path) -> Iterator[SQLite]:
    """Open it without upgrading, so that the release that wrote it can still open it."""
    copy = SQLite(path)
    try:
        yield copy
    except sa.exc.SQLAlchemyError as error:
        cause = getattr(error, "orig", error)
        raise UserError(
            f"Cannot erase from the upgrade copy {path} ({cause}). Delete it, and try again."
        ) from None
    finally:
        copy.engine.dispose()
