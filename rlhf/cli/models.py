"""Commands that export a run's policy and reward as ONNX models."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rlhf.cli.flags import add_flags
from rlhf.cli.options import DbOption, JsonOption, RunName
from rlhf.cli.output import collect_result
from rlhf.cli.runs import REWARD_COMPONENTS, ForceOption
from rlhf.core.settings import Settings

app = typer.Typer()

ModelPath = Annotated[Path, typer.Argument(metavar="OUT.onnx")]


@app.command("export-policy")
def export_policy(
    run: RunName,
    out: ModelPath,
    force: ForceOption = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a run's policy as an ONNX model, which runs without this package."""
    from rlhf.exporting import onnx_models

    with collect_result(as_json) as result:
        _report_model(result, out, onnx_models.export_policy(run, out, db, force))


@app.command("export-reward")
@add_flags(Settings, *REWARD_COMPONENTS)
def export_reward(
    run: RunName,
    out: ModelPath,
    force: ForceOption = False,
    db: DbOption = None,
    as_json: JsonOption = False,
    **components: Any,
) -> None:
    """Write a run's learned reward as an ONNX model, which runs without this package."""
    from rlhf.exporting import onnx_models

    with collect_result(as_json) as result:
        _report_model(result, out, onnx_models.export_reward(run, out, db, force, **components))


def _report_model(result: dict[str, Any], path: Path, step: int) -> None:
    result.update(path=str(path), step=step)
    print(f"Wrote {path}, from the checkpoint at step {step:,}.")
