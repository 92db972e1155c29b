"""Commands that train, list and evaluate runs, and `rlhf doctor`."""

import sys
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rlhf.cli.flags import add_flags, drop_omitted
from rlhf.cli.options import DbOption, JsonOption, RunName, SeedOption, TaskOption
from rlhf.cli.output import collect_result, print_table
from rlhf.core.interrupts import StopRequested
from rlhf.core.runtime_options import RuntimeOptions
from rlhf.core.settings import PATH_SETTINGS, Settings

app = typer.Typer()

REWARD_COMPONENTS = "reward_network", "reward_loss", "prior_reward"

TaskArgument = Annotated[
    str, typer.Argument(help="A name from `rlhf tasks`, a Gymnasium id, module:Id, or a task file.")
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace a file that this command did not write.")
]


@app.command("train")
@add_flags(Settings)
@add_flags(RuntimeOptions)
def train_run(
    task: TaskArgument,
    name: Annotated[str | None, typer.Option(help="The run's name. Default: TASK-N.")] = None,
    or_resume: Annotated[
        bool, typer.Option("--or-resume", help="If a run has that name, resume it.")
    ] = False,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
    goal: Annotated[str | None, typer.Option(help="The goal shown to raters.")] = None,
    labels_from: Annotated[str | None, typer.Option(help="Start with this run's labels.")] = None,
    reward_from: Annotated[
        str | None, typer.Option(help="Train on the frozen reward of RUN or RUN@STEP.")
    ] = None,
    branch_from: Annotated[
        str | None, typer.Option(help="Start from the agent, reward and labels of RUN or RUN@STEP.")
    ] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Train an agent on a task. Omitted settings take the task's tuned values."""
    from rlhf import api

    sources = {"labels_from": labels_from, "reward_from": reward_from, "branch_from": branch_from}
    options = apply_defaults({**options, **sources, "config": config, "goal": goal})
    with allow_stop(or_resume), collect_result(as_json) as result:
        result.update(asdict(api.train(task, name=name, or_resume=or_resume, db=db, **options)))


@app.command("resume")
@add_flags(Settings, "rater", "select", *REWARD_COMPONENTS, *PATH_SETTINGS, "env_timeout")
@add_flags(RuntimeOptions)
def resume_run(
    run: RunName,
    labels: Annotated[int | None, typer.Option(help="A higher total of labels.")] = None,
    steps: Annotated[int | None, typer.Option(help="A higher total of steps.")] = None,
    threads: Annotated[int | None, typer.Option(help="Cores to use from now; 0 for all.")] = None,
    task: TaskOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Resume a stopped run, or raise a finished run's budget.

    An imported run loads its task's and components' code only once you name them here.
    """
    from rlhf import api

    options = apply_defaults({**options, "labels": labels, "steps": steps, "threads": threads})
    with collect_result(as_json) as result:
        result.update(asdict(api.resume(run, db=db, task=task, **options)))


@app.command("runs")
def list_runs(db: DbOption = None, as_json: JsonOption = False) -> None:
    """List the runs in the database."""
    from rlhf.evaluation.summaries import list_summaries

    print_table(
        [asdict(run) for run in list_summaries(db)], as_json, "No runs yet. Try `rlhf train`."
    )


@app.command("tasks")
def list_tasks(db: DbOption = None, as_json: JsonOption = False) -> None:
    """List the tasks, with their default budgets."""
    from rlhf.config.resolution import resolve_settings
    from rlhf.envs.registry import TASKS

    rows = []
    for task in TASKS.values():
        settings = resolve_settings(task, {})
        budgets = {"labels": settings.labels, "steps": settings.steps}
        rows.append({"name": task.name, "environment": task.env_id, **budgets, "goal": task.goal})
    print_table(rows, as_json)


@app.command("eval")
def evaluate_run(
    run: RunName,
    episodes: Annotated[int, typer.Option(min=1, help="Episodes to average over.")] = 10,
    sticky: Annotated[
        float | None, typer.Option(help="A game's sticky-action probability. Default: the run's.")
    ] = None,
    seed: SeedOption = 0,
    task: TaskOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a run's agent by the task's scripted reward, or by the game's own score."""
    from rlhf.evaluation import episodes as evaluation

    with collect_result(as_json) as result:
        result.update(evaluation.evaluate(run, db, episodes, seed, sticky, task))
        print(
            f"True return {result['true_return']:,.2f}, the mean of {episodes} episodes, from the "
            f"checkpoint at step {result['step']:,}."
        )


@app.command("video")
def render_video(
    run: RunName,
    out: Annotated[Path, typer.Argument(metavar="OUT.mp4")],
    force: ForceOption = False,
    seed: SeedOption = 0,
    task: TaskOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Render an episode of a run's agent."""
    from rlhf.evaluation.videos import save_video

    with collect_result(as_json) as result:
        step = save_video(run, out, db, seed, task, force)
        result.update(path=str(out), step=step)
        print(f"Wrote {out}, from the checkpoint at step {step:,}.")


@app.command("doctor")
def check_installation(db: DbOption = None, as_json: JsonOption = False) -> None:
    """Check the simulators, rendering, encoding and the database."""
    from rlhf.cli.doctor import run_checks

    results = run_checks(db)
    print_table([result._asdict() for result in results], as_json)
    if not all(result.ok for result in results):
        raise typer.Exit(1)


def allow_stop(or_resume: bool) -> AbstractContextManager[None]:
    """A service manager must not treat the dashboard's Stop as a failure and restart the run."""
    return suppress(*[StopRequested] * or_resume)


def apply_defaults(options: dict[str, Any]) -> dict[str, Any]:
    """Drop omitted flags. `dashboard` defaults to whether standard output is a terminal."""
    return {"dashboard": sys.stdout.isatty(), **drop_omitted(options)}
