"""Commands that export, import, back up and delete runs."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rlhf.cli.confirmation import YesOption, require_confirmation
from rlhf.cli.options import DbOption, JsonOption, RunName
from rlhf.cli.output import collect_result
from rlhf.core.errors import UserError

app = typer.Typer()

DirectoryArgument = Annotated[Path, typer.Argument(metavar="DIR")]


@app.command("export")
def export_run(
    run: RunName,
    directory: DirectoryArgument,
    render: Annotated[
        bool, typer.Option("--film/--no-film", help="First render the clips that have no video.")
    ] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run to a new directory, in formats that are readable without rlhf."""
    from rlhf.storage.database import Database
    from rlhf.storage.transfer import run_export

    with collect_result(as_json) as result, Database(db) as database:
        if render:
            from rlhf.evaluation.clip_videos import render_clips
            from rlhf.storage.repositories.runs import get_run_by_name

            run_export.validate_output_directory(directory)
            with database.read() as tx:
                stored = get_run_by_name(tx, run)
            if render_clips(database, stored):
                raise UserError(
                    "This run recorded no frames, as it had neither a human rater nor "
                    "--record-frames. Omit --film."
                )
        record = run_export.export_run(database, run, directory)
        result.update(path=str(directory), judgments=len(record.answers.judgments))
        print(f"Wrote {directory}, with {result['judgments']:,} judgments.")


@app.command("import")
def import_run(
    directory: DirectoryArgument,
    name: Annotated[str | None, typer.Option(help="Another name for the run.")] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Restore an exported run, and apply the edits and additions in its judgments.csv."""
    from rlhf.evaluation.export_validation import make_validators
    from rlhf.storage.transfer import run_import

    with collect_result(as_json) as result:
        result.update(
            asdict(summary := run_import.import_run(directory, db, name, make_validators))
        )
        status = "was imported" if summary.new else "was here already"
        print(
            f"{summary.name} {status}. Judgments corrected: {summary.corrected}. "
            f"Added: {summary.added}."
        )
        if summary.corrected or summary.added:
            print("To learn from them, resume it with more --steps, or train with --labels-from.")
        if summary.rows_missing:
            logging.getLogger("rlhf").warning(
                f"judgments.csv lacks {summary.rows_missing:,} of the judgments, which were kept. "
                "To drop one, set its answer to cant_tell."
            )


@app.command("backup")
def back_up_database(
    target: Annotated[
        str, typer.Argument(metavar="FILE", help="A new file, or an empty database's URL.")
    ],
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the whole database, even while it is in use. The copy works as --db."""
    from rlhf.storage.database import Database
    from rlhf.storage.location import format_location, parse_location
    from rlhf.storage.transfer import backup

    with collect_result(as_json) as result, Database(db) as database:
        result.update(
            runs=backup.back_up_database(database, target),
            path=format_location(parse_location(target)),
        )
        print(f"Copied every run ({result['runs']:,}) to {result['path']}.")


@app.command("delete")
def delete_run(
    run: RunName,
    yes: YesOption = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a run. Labels that other runs have copied from it are kept."""
    from rlhf.storage.database import Database
    from rlhf.storage.repositories import judgments, runs
    from rlhf.storage.services import deletion

    with collect_result(as_json) as result, Database(db) as database:
        with database.read() as tx:
            stored = runs.get_run_by_name(tx, run)
            label_count = judgments.count_labels(tx, stored.id).labels
        if not yes:
            require_confirmation(f"Delete {run} and its {label_count:,} labels permanently?")
        deletion.delete_run(database, stored.id)
        result["name"] = run
        print(f"Deleted {run}.")
