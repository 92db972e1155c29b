"""`rlhf check`."""

import re
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rlhf.cli.flags import add_flags, drop_omitted
from rlhf.cli.options import DbOption, JsonOption
from rlhf.cli.output import collect_result
from rlhf.cli.runs import ForceOption, TaskArgument
from rlhf.core.settings import Settings

app = typer.Typer()


@app.command("check")
@add_flags(Settings)
def check_task(
    task: TaskArgument,
    out: Annotated[Path | None, typer.Option(help="The clip. Default: TASK-sample.mp4.")] = None,
    force: ForceOption = False,
    db: DbOption = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Try a task: how its spaces are read, how fast it runs, and what a rater will see."""
    start_time = time.monotonic()
    from rlhf.config.tasks import find_task
    from rlhf.evaluation.video_file import validate_video_path

    stem = re.sub(r"[^\w.-]+", "-", re.split("[:/]", task.removesuffix(".toml"))[-1])
    validate_video_path(out := out or Path(f"{stem}-sample.mp4"), force)
    with collect_result(as_json) as result:
        resolved_task = find_task(task, options := drop_omitted(options))
        from rlhf.training import task_check

        report = task_check.check_task(resolved_task, options, out, force, start_time)
        result.update(asdict(report))
        speed = f"{report.steps_per_second:,.0f} steps per second"
        lines = report.spaces | {"copies": report.copies, "frames": report.frames, "speed": speed}
        if report.frames_per_second and report.first_pair_seconds:
            lines["speed"] += f", {report.frames_per_second:,.1f} frames per second"
            lines["first pair"] = f"after about {_format_duration(report.first_pair_seconds)}"
        lines["end"] = (
            f"after about {_format_duration(report.training_seconds)} for {report.steps:,} steps, "
            "plus reward fitting and the time to answer"
        )
        lines["sample clip"] = report.clip or "none"
        for name, text in lines.items():
            print(f"{name:<{max(map(len, lines))}}  {text}")


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
