"""Teach reinforcement-learning agents from preferences between clips of their behavior."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlhf.core import system

if TYPE_CHECKING:
    from rlhf.api import label, resume, train
    from rlhf.config.tasks import make_env
    from rlhf.core.errors import UserError
    from rlhf.evaluation.episodes import evaluate, load_policy
    from rlhf.evaluation.rewards import Reward, load_reward
    from rlhf.evaluation.summaries import load_metrics
    from rlhf.experiments.reporting import report
    from rlhf.experiments.sweep import sweep
    from rlhf.exporting.onnx_models import export_policy, export_reward
    from rlhf.exporting.relabeling import relabel
    from rlhf.feedback.rated_clip import RatedClip

__all__ = [
    "RatedClip",
    "Reward",
    "UserError",
    "evaluate",
    "export_policy",
    "export_reward",
    "label",
    "load_metrics",
    "load_policy",
    "load_reward",
    "make_env",
    "relabel",
    "report",
    "resume",
    "sweep",
    "train",
]

# Imported on first use, so that the web process and quick commands never load torch.
_MODULES = {
    "RatedClip": "rlhf.feedback.rated_clip",
    "Reward": "rlhf.evaluation.rewards",
    "UserError": "rlhf.core.errors",
    "evaluate": "rlhf.evaluation.episodes",
    "export_policy": "rlhf.exporting.onnx_models",
    "export_reward": "rlhf.exporting.onnx_models",
    "label": "rlhf.api",
    "load_metrics": "rlhf.evaluation.summaries",
    "load_policy": "rlhf.evaluation.episodes",
    "load_reward": "rlhf.evaluation.rewards",
    "make_env": "rlhf.config.tasks",
    "relabel": "rlhf.exporting.relabeling",
    "report": "rlhf.experiments.reporting",
    "resume": "rlhf.api",
    "sweep": "rlhf.experiments.sweep",
    "train": "rlhf.api",
}
_POSIX_ONLY = {"label", "resume", "sweep", "train"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'rlhf' has no attribute {name!r}")
    if name in _POSIX_ONLY and not system.is_system_supported():
        return lambda *_, **__: system.check_system()  # raises on the call, not on the import
    return getattr(import_module(_MODULES[name]), name)
