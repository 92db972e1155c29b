"""The `rlhf` command. Each command defers its heavy imports, to keep startup fast."""

import gc
import logging
import sys

import typer

from rlhf.cli import check, datasets, experiments, models, raters, runs, services, study, transfer
from rlhf.cli.encoding import check_arguments, configure_encoding
from rlhf.core.errors import UserError
from rlhf.core.paths import format_path
from rlhf.core.system import check_system
from rlhf.runtime.garbage_collection import raise_collection_threshold

app = typer.Typer(
    help="Teach agents by comparing clips of their behaviour.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(runs.app)
app.add_typer(check.app)
app.add_typer(datasets.app)
app.add_typer(models.app)
app.add_typer(experiments.app)
app.add_typer(services.app)
app.add_typer(transfer.app)
app.add_typer(raters.app, name="raters")
app.add_typer(study.app)


def main() -> None:
    """Run the command in `sys.argv`. Exit with 1 for a `UserError`, and 2 for a usage error."""
    raise_collection_threshold()
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        check_system()
        configure_encoding()
        check_arguments(sys.argv[1:])
        sys.exit(app(standalone_mode=False))
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        if error.filename is None:  # not about a path
            raise
        path = format_path(error.filename)
        print(f"Error: Cannot use {path}: {error.strerror}.", file=sys.stderr)
        sys.exit(1)
    except typer.TyperException as error:  # a usage error, which Typer would print in a panel
        if message := error.format_message():
            print(f"Error: {message} See --help.", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # otherwise the final garbage collection spends 0.5 s on torch's objects
