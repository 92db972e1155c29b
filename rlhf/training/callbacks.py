"""Sending each stored row of metrics to a user's callback, and to TensorBoard."""

import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rlhf.core.errors import UserError
from rlhf.core.paths import wrap_path_errors
from rlhf.core.runtime_options import MetricsCallback, RuntimeOptions
from rlhf.core.user_code import wrap_user_errors
from rlhf.storage.repositories.runs import Run


@contextmanager
def open_callbacks(options: RuntimeOptions, run: Run) -> Iterator[MetricsCallback]:
    """Yield a function that passes a row of metrics to all that `options` name."""
    with ExitStack() as stack:
        writer = None
        if options.tensorboard:
            directory = options.tensorboard / quote(run.name, safe="=,+ ").replace("..", "%2E%2E")
            writer = stack.enter_context(_open_writer(directory, run.steps))

        def publish_metrics(metrics: dict[str, float]) -> None:
            if writer:
                for name in metrics.keys() - {"step"}:
                    writer.add_scalar(name, metrics[name], metrics["step"])
            if options.callback:
                with wrap_user_errors("The callback"):
                    options.callback(metrics)

        yield publish_metrics


def validate_tensorboard(directory: Path) -> Any:
    """Create `directory`, and return the writer's class, which is an optional dependency."""
    try:
        writer_class = pkgutil.resolve_name("torch.utils.tensorboard:SummaryWriter")
    except ImportError:
        raise UserError("--tensorboard needs its package: pip install tensorboard") from None
    with wrap_path_errors("write", directory):
        directory.mkdir(parents=True, exist_ok=True)
    return writer_class


def _open_writer(directory: Path, step: int) -> Any:
    """Rows after `step`, which a crashed trainer may have written, are purged."""
    return validate_tensorboard(directory)(directory, purge_step=step + 1, flush_secs=5)
