"""Checking an export's clips and checkpoints against its task, without any of the user's code."""

from functools import partial

from rlhf.agent.registry import make_agent
from rlhf.config.components import Components
from rlhf.config.tasks import restore_task
from rlhf.core.errors import UserError
from rlhf.core.settings import is_user_component
from rlhf.core.transitions import Transitions
from rlhf.envs.base import Task
from rlhf.networks.serialization import load_parts
from rlhf.reward.factory import make_reward_trainer
from rlhf.storage.transfer.export_directory import Validators
from rlhf.storage.transfer.records import RunRecord


def make_validators(record: RunRecord) -> Validators:
    """A user's reward network is not built here: its tensors are checked when it is loaded."""
    task, settings = restore_task(record.task, record.task_spec), record.settings
    parts, is_built_in = (
        make_agent(task, settings).parts,
        not is_user_component(settings.reward_network),
    )
    if is_built_in:
        parts = {**parts, **make_reward_trainer(task, settings, Components(trusted=False)).parts}
    return Validators(
        clip=partial(
            _validate_clip, _get_step_shapes(task), task.count_steps(settings.clip_seconds)
        ),
        weights=partial(load_parts, parts, complete=is_built_in),
    )


def _get_step_shapes(task: Task) -> dict[str, tuple[int, ...]]:
    render_state_shape: tuple[int, ...] = ()
    if not task.source:
        with task.make_env() as env:
            render_state_shape = env.get_render_state().shape
    return {
        "next_observations": task.spaces.observation_shape,
        "actions": task.spaces.encoded_action_shape,
        "render_states": render_state_shape,
        "true_rewards": (),
    }


def _validate_clip(
    step_shapes: dict[str, tuple[int, ...]], pair_length: int, clip: Transitions, kind: str
) -> None:
    length = pair_length if kind == "pair" else len(clip.actions)
    for name, step_shape in step_shapes.items():
        if (actual := clip.arrays[name].shape) != (expected := (length, *step_shape)):
            raise UserError(f"its {name} have shape {actual}, and the task's have {expected}")
