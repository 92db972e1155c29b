"""Rendering an episode of a run's agent to a file."""

from pathlib import Path

from rlhf.config.tasks import TaskReference, load_task
from rlhf.core.errors import UserError
from rlhf.core.limits import MAX_EVALUATION_SEED, validate_integer
from rlhf.evaluation.episodes import (
    derive_reset_seed,
    play_episode,
    read_checkpoint,
    restore_policy,
)
from rlhf.evaluation.video_file import validate_video_path, write_video
from rlhf.storage.location import Location, format_location, parse_location


def save_video(
    run: str,
    output_path: Path,
    db: Location = None,
    seed: int = 0,
    task: TaskReference | None = None,
    force: bool = False,
) -> int:
    """Write the first episode that `evaluate` plays with `seed`; return the checkpoint's step.

    `force` allows replacing a file that this function did not write.
    """
    validate_integer("seed", seed, 0, MAX_EVALUATION_SEED)
    validate_video_path(output_path, force)
    if str(output_path.parent.resolve() / output_path.name) == format_location(parse_location(db)):
        raise UserError(f"{output_path} is the database. Name another file.")
    stored, checkpoint = read_checkpoint(run, db)
    with load_task(stored, task).make_env(sticky=stored.settings.sticky, record=True) as env:
        steps = play_episode(
            env, restore_policy(stored, env.task, checkpoint), derive_reset_seed(seed, 0)
        )
        video = env.task.make_renderer().render_video(
            step.arrays["render_states"] for step in steps
        )
    write_video(output_path, video, force)
    return checkpoint.step
