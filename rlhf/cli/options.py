"""The arguments and options that several commands share."""

from typing import Annotated

import typer

from rlhf.core.limits import MAX_EVALUATION_SEED

RunName = Annotated[str, typer.Argument(metavar="RUN", help="A name from `rlhf runs`.")]
DbOption = Annotated[
    str | None, typer.Option(help="A path or URL. Default: RLHF_DB, or ./rlhf.db.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
SeedOption = Annotated[
    int, typer.Option(min=0, max=MAX_EVALUATION_SEED, help="Seeds the episodes.")
]
TaskOption = Annotated[
    str | None, typer.Option(help="The run's task, to allow an imported run to load its code.")
]
