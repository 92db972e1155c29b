"""Commands that label a dataset, and write it back with the learned reward."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rlhf.cli.flags import add_flags, get_group
from rlhf.cli.options import DbOption, JsonOption, RunName
from rlhf.cli.output import collect_result
from rlhf.cli.runs import REWARD_COMPONENTS, allow_stop, apply_defaults
from rlhf.core.runtime_options import RuntimeOptions
from rlhf.core.settings import Settings

app = typer.Typer()

_AGENT_SETTINGS = "algo", "reward", "sticky", "filmed", "live_frames", "optimism", "reward_spread"
_LABEL_SETTINGS = [
    name
    for name, field in Settings.model_fields.items()
    if get_group(field) in ("Run", "Queries", "Reward") and name not in _AGENT_SETTINGS
]


@app.command("label")
@add_flags(Settings, *_LABEL_SETTINGS)
@add_flags(RuntimeOptions)
def label_dataset(
    dataset: Annotated[str, typer.Argument(help="A Minari id or directory, or a task file.")],
    goal: Annotated[str | None, typer.Option(help="The goal shown to raters.")] = None,
    env: Annotated[
        str | None, typer.Option(help="A Gymnasium id or module:Id that renders the episodes.")
    ] = None,
    fps: Annotated[float | None, typer.Option(help="The dataset's steps per second.")] = None,
    name: Annotated[str | None, typer.Option(help="The run's name. Default: DATASET-N.")] = None,
    or_resume: Annotated[
        bool, typer.Option("--or-resume", help="If a run has that name, resume it.")
    ] = False,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
    labels_from: Annotated[str | None, typer.Option(help="Start with this run's labels.")] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Compare clips of recorded episodes, and fit a reward. It needs no simulator."""
    from rlhf import api

    options |= {"config": config, "goal": goal, "labels_from": labels_from, "env": env, "fps": fps}
    options = apply_defaults(options)
    with allow_stop(or_resume), collect_result(as_json) as result:
        result.update(asdict(api.label(dataset, name=name, or_resume=or_resume, db=db, **options)))


@app.command("relabel")
@add_flags(Settings, *REWARD_COMPONENTS)
def relabel_dataset(
    run: RunName,
    out: Annotated[str, typer.Argument(help="A new Minari id, or a path that ends in one.")],
    dataset: Annotated[
        str | None, typer.Option(help="The dataset to copy. Default: the one that the run labeled.")
    ] = None,
    gamma: Annotated[float, typer.Option(help="The discount of a termination's value.")] = 0.99,
    db: DbOption = None,
    as_json: JsonOption = False,
    **components: Any,
) -> None:
    """Copy a Minari dataset, with a run's learned reward in place of its own."""
    from rlhf.exporting.relabeling import relabel

    with collect_result(as_json) as result:
        result.update(path=str(relabel(run, out, dataset, db, gamma, **components)))
        print(f"Wrote {result['path']}.")
