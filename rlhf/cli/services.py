"""Commands that serve every run of a database, from any machine."""

from typing import Any

import typer

from rlhf.cli.flags import add_flags, drop_omitted
from rlhf.cli.options import DbOption
from rlhf.core.runtime_options import RuntimeOptions
from rlhf.core.settings import validate_model

app = typer.Typer()


@app.command("serve")
@add_flags(RuntimeOptions, "host", "port", "public_url", "browser", "helpers")
def serve_pages(db: DbOption = None, **options: Any) -> None:
    """Serve every run's dashboard and pages, with no training. Raters' links work as before."""
    from rlhf.runtime.web_server import serve_all_runs

    serve_all_runs(db, validate_model(RuntimeOptions, drop_omitted(options)))


@app.command("worker")
def run_worker(db: DbOption = None) -> None:
    """Render clips and episodes for every run. Several workers can run concurrently."""
    from rlhf.runtime.render_worker import serve_all_runs
    from rlhf.storage.database import Database

    with Database.open_for_service(db) as database:
        print(f"Rendering for the runs in {database.name}.", flush=True)
        serve_all_runs(database)
