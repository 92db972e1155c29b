"""Rendering stored clips that have no video yet."""

from collections.abc import Collection

from rlhf.config.tasks import restore_task
from rlhf.envs.base import MissingFramesError
from rlhf.storage.database import Database
from rlhf.storage.repositories import clips
from rlhf.storage.repositories.runs import Run


def render_clips(db: Database, run: Run, clip_ids: Collection[int] | None = None) -> list[int]:
    """Render all of the run's, or those in `clip_ids`. Return the ids of any without frames."""
    with db.read() as tx:
        pending = [
            i
            for i in clips.list_unrendered_clip_ids(tx, run.id)
            if clip_ids is None or i in clip_ids
        ]
    renderer, without_frames = restore_task(run.task, run.task_spec).make_renderer(), []
    for clip_id in pending:
        clip = clips.fetch_clip(db, clip_id)
        try:
            video = renderer.render_video(clip.arrays["render_states"])
        except MissingFramesError:
            without_frames.append(clip_id)
            continue
        with db.write(run.id) as tx:
            clips.set_video(tx, clip_id, video, clips.compute_end_fraction(clip))
    return without_frames
