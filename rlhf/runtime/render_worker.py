"""Rendering the clips that people will see, outside the training process."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from rlhf.config.tasks import restore_task
from rlhf.core.errors import UserError
from rlhf.envs.base import Renderer
from rlhf.runtime.artifact_worker import supervise_artifact_worker
from rlhf.storage.database import Database, retry_on_unavailable
from rlhf.storage.errors import DatabaseUnavailableError, RunDeletedError
from rlhf.storage.repositories import clips, jobs, runs

_IDLE_SECONDS, _RETRY_SECONDS = 0.1, 10
_FAILURE_PREFIX = "A worker cannot render a clip: "


def serve_one_run(db_location: str, ready: Callable[[], None], run_id: int) -> None:
    """Call `ready` once rendering is known to work, and then take the run's jobs forever."""
    db = retry_on_unavailable(partial(Database, db_location))
    run = retry_on_unavailable(partial(_read_run, db, run_id))
    renderer = (task := restore_task(run.task, run.task_spec)).make_renderer()
    if not task.source:  # a user's frames are captured by the trainer, which has tried that
        renderer.render_video([task.make_env().get_render_state()])
    ready()
    while True:
        if not retry_on_unavailable(
            lambda: run_id in _list_run_ids(db) and render_next_clip(db, run_id, renderer)
        ):
            time.sleep(_IDLE_SECONDS)


def serve_all_runs(db: Database) -> None:
    """Runs take turns, and one whose clips cannot be rendered does not stop the others."""
    threading.Thread(target=supervise_artifact_worker, args=[db], daemon=True).start()
    retry_times: dict[int, float] = {}
    while True:
        run_ids = retry_on_unavailable(partial(_list_run_ids, db))
        due = [run_id for run_id in run_ids if retry_times.get(run_id, 0) <= time.monotonic()]
        for run_id in due:
            if not retry_on_unavailable(partial(try_next_clip, db, run_id)):
                retry_times[run_id] = time.monotonic() + _RETRY_SECONDS
        time.sleep(0 if due else _IDLE_SECONDS)


def render_next_clip(db: Database, run_id: int, renderer: Renderer) -> bool:
    """Return whether there was a job."""
    with db.write(run_id) as tx:
        if not (job := jobs.claim_job(tx, run_id)):
            return False
        clip = clips.load_clip(tx, job.clip_id)
    video = renderer.render_video(clip.arrays["render_states"])
    with db.write(run_id) as tx:
        if jobs.complete_job(tx, job):
            clips.set_video(tx, job.clip_id, video, clips.compute_end_fraction(clip))
    return True


def try_next_clip(db: Database, run_id: int) -> bool:
    """Return False on a failure, which the dashboard shows until the next success."""
    message, had_failed = "", False
    try:
        had_failed = (run := _read_run(db, run_id)).warning_message.startswith(_FAILURE_PREFIX)
        render_next_clip(db, run_id, restore_task(run.task, run.task_spec).make_renderer())
    except DatabaseUnavailableError:
        raise
    except RunDeletedError:
        return True
    except Exception as error:
        message = _FAILURE_PREFIX + (str(error) if isinstance(error, UserError) else repr(error))
        logging.getLogger("rlhf").warning(message)
    if message or had_failed:
        with suppress(RunDeletedError), db.write(run_id) as tx:
            runs.update_run(tx, run_id, warning_message=message)
    return not message


def _list_run_ids(db: Database) -> list[int]:
    with db.read() as tx:
        return jobs.list_run_ids_with_jobs(tx)


def _read_run(db: Database, run_id: int) -> runs.Run:
    with db.read() as tx:
        return runs.get_run(tx, run_id)
