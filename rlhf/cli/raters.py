"""`rlhf raters`: inviting, listing, revoking, excluding and erasing raters."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from rlhf.cli.confirmation import YesOption, require_confirmation
from rlhf.cli.options import DbOption, JsonOption, RunName
from rlhf.cli.output import collect_result, print_table
from rlhf.core.address import Address

if TYPE_CHECKING:
    import sqlalchemy as sa

    from rlhf.storage.repositories.runs import Run

app = typer.Typer(help="Invite people to rate a run, and manage them.", no_args_is_help=True)

RaterName = Annotated[str, typer.Argument(metavar="NAME", help="A name from `rlhf raters list`.")]


@app.command("add")
def add_raters(
    run: RunName,
    count: Annotated[
        int | None, typer.Option(min=0, help="How many raters, with generated names. Default: 1.")
    ] = None,
    name: Annotated[list[str] | None, typer.Option(help="A named rater; repeatable.")] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create personal links. They are shown only once."""
    from rlhf.storage.repositories import links, raters

    with edit_run(run, db) as (tx, stored):
        invited = raters.invite_raters(
            tx, stored.id, name or [], int(not name) if count is None else count
        )
        address = get_link_address(stored)
        rows = [
            {"name": rater.name, "link": address.make_entry_url(links.create_link(tx, rater))}
            for rater in invited
        ]
    # Not a table, which would wrap a long link.
    print(json.dumps(rows) if as_json else "\n".join(f"{r['name']}  {r['link']}" for r in rows))


@app.command("list")
def list_raters(run: RunName, db: DbOption = None, as_json: JsonOption = False) -> None:
    """List the raters, with the quality of their answers."""
    from rlhf.storage.database import Database
    from rlhf.storage.repositories import runs
    from rlhf.storage.services import quality

    with Database(db) as database:
        with database.read() as tx:
            run_id = runs.get_run_by_name(tx, run).id
        records = quality.assess_quality(database, run_id).records
    rows = [asdict(record) if as_json else record.format_row() for record in records]
    print_table(rows, as_json, "No raters yet. Try `rlhf raters add`.")


@app.command("revoke")
def revoke_rater(
    run: RunName, name: RaterName, db: DbOption = None, as_json: JsonOption = False
) -> None:
    """Revoke a rater's links. Their answers still count."""
    from rlhf.storage.repositories import links, raters

    with collect_result(as_json) as result:
        with edit_run(run, db) as (tx, stored):
            links.revoke_links(tx, rater := raters.get_rater_by_name(tx, stored.id, name))
        result["name"] = rater.name
        print(f"{rater.name} has no working link now. Their answers still count.")


@app.command("relink")
def relink_rater(
    run: RunName, name: RaterName, db: DbOption = None, as_json: JsonOption = False
) -> None:
    """Give a rater a new link, in place of one that was lost or revoked."""
    from rlhf.storage.repositories import links, raters

    with collect_result(as_json) as result:
        with edit_run(run, db) as (tx, stored):
            rater = raters.get_rater_by_name(tx, stored.id, name)
            result.update(
                name=rater.name,
                link=get_link_address(stored).make_entry_url(links.replace_links(tx, rater)),
            )
        print(result["link"])


@app.command("exclude")
def exclude_rater(
    run: RunName, name: RaterName, db: DbOption = None, as_json: JsonOption = False
) -> None:
    """Refit the reward without a rater, and ask others in their place. `include` reverses it."""
    _set_excluded(run, name, db, as_json, excluded=True)


@app.command("include")
def include_rater(
    run: RunName, name: RaterName, db: DbOption = None, as_json: JsonOption = False
) -> None:
    """Count an excluded rater's answers again."""
    _set_excluded(run, name, db, as_json, excluded=False)


@app.command("forget")
def forget_rater(
    run: RunName,
    name: RaterName,
    shared_id: Annotated[
        bool, typer.Option("--shared-id", help="NAME means the same person in every run.")
    ] = False,
    yes: YesOption = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase a person and their answers from the database, irreversibly, after confirmation."""
    from rlhf.storage.database import Database
    from rlhf.storage.services import erasure

    with collect_result(as_json) as result, Database(db) as database:
        plan = erasure.plan_erasure(database, run, name, shared_id)
        print("To be erased:", *plan.entries, sep="\n  ")
        if plan.namesakes:
            print("Kept as other people, unless you give --shared-id:", *plan.namesakes, sep="\n  ")
        if not yes:
            require_confirmation(f"Erase {plan.name} permanently?")
        erasure.execute_erasure(database, plan)
        result.update(name=plan.name, runs=plan.run_names)
        print(f"Erased {plan.name} from {', '.join(plan.run_names)}. {erasure.RETENTION_NOTICE}")


@contextmanager
def edit_run(run: str, db: str | None) -> Iterator[tuple["sa.Connection", "Run"]]:
    """Yield a write transaction, and the run named `run`."""
    from rlhf.storage.database import Database
    from rlhf.storage.repositories import runs

    with Database(db) as database, database.write() as tx:
        yield tx, runs.get_run_by_name(tx, run)


def get_link_address(run: "Run") -> Address:
    """Return the address for the run's links, and warn if it is a loopback address."""
    address = run.address or Address()
    if address.is_loopback:
        logging.getLogger("rlhf").warning(
            "Links to this run work on this machine only. To reach other people, first resume or "
            "serve it with --host or --public-url."
        )
    return address


def _set_excluded(run: str, name: str, db: str | None, as_json: bool, excluded: bool) -> None:
    from rlhf.storage.repositories import raters, runs
    from rlhf.storage.services import exclusion

    with collect_result(as_json) as result:
        with edit_run(run, db) as (tx, stored):
            rater = raters.get_rater_by_name(tx, stored.id, name)
            exclusion.set_excluded(tx, rater, excluded)
            needs_resume = runs.get_run(tx, stored.id).exclusion_snapshot is not None
        result.update(name=rater.name, labels=rater.label_count)
        print(f"The {rater.label_count:,} labels of {rater.name} {'do not ' * excluded}count.")
        if needs_resume:
            print("The reward is refitted when you continue the run with `rlhf resume`.")
