"""Smoke tests of a run's dependencies. An import error fails only the check that hits it."""

import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from rlhf.core.errors import UserError
from rlhf.storage.database import Database
from rlhf.storage.errors import DatabaseNotFoundError
from rlhf.storage.location import Location
from rlhf.storage.repositories import runs
from rlhf.storage.services.integrity import check_integrity


class CheckResult(NamedTuple):
    check: str
    ok: bool
    detail: str


def run_checks(db: Location) -> list[CheckResult]:
    """Run every check. A failure's `detail` gives the cause and the fix."""
    checks: list[tuple[str, Callable[[], str], str]] = [
        ("simulation", _check_simulation, "Reinstall gymnasium[mujoco]."),
        ("games", _check_games, "Reinstall ale-py, whose wheel holds the games."),
        ("rendering", _check_rendering, "Install Mesa's EGL."),
        (
            "encoding",
            _check_encoding,
            "Install PyAV's own wheel: pip install --force-reinstall av.",
        ),
        ("database", lambda: _check_database(db), "Point --db at a writable directory."),
    ]
    results = []
    for name, check, fix in checks:
        try:
            results.append(CheckResult(name, True, check()))
        except UserError as error:
            results.append(CheckResult(name, False, str(error)))
        except Exception as error:
            results.append(CheckResult(name, False, f"{error}. {fix}"))
    return results


def _check_simulation() -> str:
    from rlhf.config.tasks import make_env

    env = make_env("hopper")
    env.reset()
    env.step(env.action_space.sample())
    return f"MuJoCo {version('mujoco')}"


def _check_games() -> str:
    from rlhf.config.tasks import make_env

    env = make_env("pong")
    env.reset()
    env.step(env.action_space.sample())
    return f"ale-py {version('ale-py')}"


def _check_rendering() -> str:
    from rlhf.config.tasks import make_env
    from rlhf.envs.mujoco import gl

    env = make_env("hopper")
    [frame] = env.task.make_renderer().render_frames([env.get_render_state()])
    if frame.std() < 5:
        raise RuntimeError(f"{gl.choose_backend()} renders blank frames")
    return f"with {gl.choose_backend()}"


def _check_encoding() -> str:
    import numpy as np

    from rlhf.envs.video import encode_video

    encode_video([np.zeros((16, 16, 3), dtype=np.uint8)], 1 / 25)
    return "H.264 in MP4"


def _check_database(db: Location) -> str:
    try:
        with Database(db) as database:
            check_integrity(database)
            with database.write() as tx:
                runs.update_run(tx, 0, activity="")  # matches no run, but needs write permission
                return f"{database.name}, with {len(runs.list_runs(tx))} runs"
    except DatabaseNotFoundError as error:
        if "://" not in error.path:
            tempfile.TemporaryFile(dir=Path(error.path).parent).close()
        return f"{error.path} will be created by the first run"
