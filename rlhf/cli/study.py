"""Commands for a study's terms, its open link and its blind comparisons."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rlhf.cli.flags import add_flags, drop_omitted
from rlhf.cli.options import DbOption, JsonOption, RunName, SeedOption
from rlhf.cli.output import collect_result, print_table
from rlhf.cli.raters import edit_run, get_link_address
from rlhf.core.errors import UserError
from rlhf.core.study import MAX_TEXT_LENGTH, Study

app = typer.Typer()
study_app = typer.Typer(help="Set up a run's study, and show its progress.", no_args_is_help=True)
app.add_typer(study_app, name="study")

_TERM_HELP = {name: field.description for name, field in Study.model_fields.items()}
AgentArgument = Annotated[
    str, typer.Argument(help="RUN, or RUN@STEP for the checkpoint nearest a step.")
]


@study_app.command("set")
@add_flags(Study, *(name for name in Study.model_fields if name not in ("consent", "instructions")))
def set_terms(
    run: RunName,
    consent: Annotated[Path | None, typer.Option(help=_TERM_HELP["consent"])] = None,
    instructions: Annotated[Path | None, typer.Option(help=_TERM_HELP["instructions"])] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Change a study's terms, at any time. Consent and instructions are plain text files."""
    from rlhf.storage.services import studies

    terms = {
        "consent": consent and _read_plain_text(consent),
        "instructions": instructions and _read_plain_text(instructions),
        **options,
    }
    with collect_result(as_json) as result:
        with edit_run(run, db) as (tx, stored):
            result.update(studies.update_study(tx, stored.id, drop_omitted(terms)))
        _print_terms(result)


@study_app.command("show")
def show_study(run: RunName, db: DbOption = None, as_json: JsonOption = False) -> None:
    """Show the terms, the raters' agreement, and the outcome of each blind comparison."""
    from rlhf.storage.database import Database
    from rlhf.storage.repositories import comparisons, runs
    from rlhf.storage.services import quality, studies

    with Database(db) as database:
        with database.read() as tx:
            stored = runs.get_run_by_name(tx, run)
            comparison_results = comparisons.list_results(tx, stored.id)
            consent_texts = studies.list_consent_texts(tx, stored.id)
        assessment = quality.assess_quality(database, stored.id)
    with collect_result(as_json) as result:
        result.update(stored.study, consent_texts=consent_texts, link_open=stored.enrollment_open)
        result.update(alpha=assessment.alpha, alpha_pairs=assessment.alpha_pairs)
        result["reports"] = [
            {"rater": name, "pair": entry.pair_number, "note": entry.report}
            for name, entry in assessment.reports
        ]
        result["comparisons"] = [asdict(comparison) for comparison in comparison_results]
        _print_terms(result)
        print(
            f"\n{assessment.agreement_summary}\nReports of broken clips: {len(assessment.reports)}."
        )
        for comparison in comparison_results:
            print(comparison)


@study_app.command("open")
def open_enrollment(run: RunName, db: DbOption = None, as_json: JsonOption = False) -> None:
    """Create the link by which anyone with a participant id can join. It is shown only once."""
    from rlhf.storage.repositories import links
    from rlhf.storage.services import studies

    with collect_result(as_json) as result:
        with edit_run(run, db) as (tx, stored):
            result["link"] = get_link_address(stored).make_study_url(
                links.open_enrollment(tx, stored.id)
            )
        print(result["link"])
        for message in studies.list_prolific_warnings(stored.study):
            logging.getLogger("rlhf").warning(f"For Prolific: {message} See `rlhf study set`.")


@study_app.command("close")
def close_enrollment(run: RunName, db: DbOption = None, as_json: JsonOption = False) -> None:
    """Close the study link to new participants. Existing participants can still use it."""
    from rlhf.storage.repositories import links

    with collect_result(as_json):
        with edit_run(run, db) as (tx, stored):
            links.close_enrollment(tx, stored.id)
        print("Nobody new can join by the study link.")


@app.command("compare")
def compare_agents(
    first: AgentArgument,
    second: AgentArgument,
    pairs: Annotated[int, typer.Option(min=1, max=2000, help="Each is its own episode.")] = 50,
    seconds: Annotated[float, typer.Option(min=0.1, max=20, help="Length of a clip.")] = 4,
    seed: SeedOption = 0,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a blind comparison of two agents, for the raters of the first one's run."""
    from rlhf.evaluation.comparisons import create_comparison

    with collect_result(as_json) as result:
        result.update(asdict(create_comparison(first, second, db, pairs, seconds, seed)))
        print(
            f"{pairs} pairs are waiting on the page of {result['first'].rpartition('@')[0]}, which "
            "`rlhf serve` opens. `rlhf study show` gives the outcome."
        )


def _read_plain_text(path: Path) -> str:
    """Return the file's text. Raises `UserError` if it is empty, too long or RTF."""
    from rlhf.core.text_files import read_text

    text = read_text(path, 4 * MAX_TEXT_LENGTH)
    if not text.strip():
        raise UserError(f"{path} is empty. To have no such text, clear it on the study page.")
    if text.startswith("{\\rtf"):
        raise UserError(f"{path} is rich text. Save it again as plain text.")
    return text


def _print_terms(terms: dict[str, Any]) -> None:
    rows = [{"term": name, "value": " ".join(str(terms[name]).split())[:70]} for name in _TERM_HELP]
    print_table(rows, as_json=False)
