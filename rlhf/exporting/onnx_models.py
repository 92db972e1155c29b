"""A run's policy and reward as ONNX models. They trace the code that training itself runs."""

import logging
from pathlib import Path
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor

from rlhf.config.tasks import restore_task
from rlhf.core.arrays import concatenate_columns
from rlhf.core.transitions import Transitions
from rlhf.envs.base import Task
from rlhf.envs.tensor_layout import TensorLayout
from rlhf.evaluation.episodes import read_checkpoint, restore_policy
from rlhf.evaluation.rewards import load_reward
from rlhf.exporting.onnx_file import build_model, make_output_format
from rlhf.storage.location import Location
from rlhf.storage.repositories.runs import Run


def export_policy(run: str, out: str | Path, db: Location = None, force: bool = False) -> int:
    """Write the policy of RUN or RUN@STEP to `out`, and return its checkpoint's step.

    The model maps `observation` to the `action` of `predict(observation, deterministic=True)`.
    `force` allows replacing a file that this function did not write.
    """
    (output_format := make_output_format("policy")).validate_path(Path(out), force)
    stored, checkpoint = read_checkpoint(run, db)
    task = restore_task(stored.task, stored.task_spec)
    policy: Any = restore_policy(stored, task, checkpoint).make_portable()
    spaces, (observation_layout, action_layout) = task.spaces, _make_layouts(task)
    inputs = {"observation": observation_layout.describe()}
    outputs = {"action": action_layout.describe()}
    if spaces.mask_size:
        inputs["action_mask"] = {"shape": [spaces.mask_size], "meaning": "1 for an allowed choice"}
    if is_discrete := not isinstance(spaces.agent_action_space, Box):
        outputs["probabilities"] = {"meaning": "of each choice; for a MultiBinary, of each 1"}

    def compute_actions(observations: Tensor, *masks: Tensor) -> tuple[Any, ...]:
        rows = policy.encode_observation(observation_layout.unpack(observations))
        rows = concatenate_columns([rows, *masks]) if masks else rows
        actions = action_layout.pack(policy.decode_action(policy._predict(rows, True)))
        actions = actions.long() if action_layout.is_integer else actions
        if not is_discrete:
            return (actions,)
        parts = policy.get_distribution(rows).distribution
        parts = parts if isinstance(parts, list) else [parts]
        return actions, concatenate_columns([part.probs for part in parts])

    metadata = _describe_run(stored, task, checkpoint.step)
    model = build_model("policy", policy, compute_actions, inputs, outputs, metadata)
    output_format.write_file(Path(out), model, force)
    return checkpoint.step


def export_reward(
    run: str, out: str | Path, db: Location = None, force: bool = False, **components: Any
) -> int:
    """Write the reward that `load_reward(run, db, **components)` gives, as for `export_policy`."""
    (output_format := make_output_format("reward")).validate_path(Path(out), force)
    stored, checkpoint = read_checkpoint(run, db)
    reward, task = load_reward(run, db, **components), restore_task(stored.task, stored.task_spec)
    spaces, (observation_layout, action_layout) = task.spaces, _make_layouts(task)
    inputs = {
        "observation": observation_layout.describe(),
        "action": action_layout.describe(),
        "next_observation": observation_layout.describe(),
        "terminated": {"shape": [], "meaning": "1 if the step terminated its episode, or else 0"},
    }
    if reward.ensemble.prior:
        inputs["prior_reward"] = {"shape": [], "meaning": f"from {stored.settings.prior_reward}"}
    outputs = {
        "reward": {"meaning": "in standard deviations over the run's clips"},
        "reward_std": {"meaning": "the standard deviation of the ensemble's members"},
        "absorbing_reward": {"meaning": "of each step after a termination at next_observation"},
    }

    def compute_rewards(*tensors: Any) -> tuple[Tensor, ...]:
        observations, actions, next_observations, terminated, *priors = tensors
        zeros: Any = torch.zeros_like(terminated)
        transitions = Transitions(
            spaces.encode_observations(observation_layout.unpack(observations)),
            spaces.encode_actions(action_layout.unpack(actions)),
            spaces.encode_observations(observation_layout.unpack(next_observations)),
            terminated,
            truncated=zeros,
            absorbing=zeros,
            true_rewards=priors[0] if priors else zeros,
        )
        absorbing_rewards, _ = reward.compute_tensors(transitions.to_absorbing_state())
        return *reward.compute_tensors(transitions), absorbing_rewards

    metadata = _describe_run(stored, task, checkpoint.step)
    model = build_model("reward", reward.ensemble, compute_rewards, inputs, outputs, metadata)
    output_format.write_file(Path(out), model, force)
    return checkpoint.step


def _make_layouts(task: Task) -> tuple[TensorLayout, TensorLayout]:
    spaces, readings = task.spaces, task.spec.encoding.readings
    return TensorLayout(spaces.observation_space, readings), TensorLayout(spaces.action_space)


def _describe_run(run: Run, task: Task, step: int) -> dict[str, Any]:
    if any(statistics := task.spec.encoding.wrapper_statistics):
        logging.getLogger("rlhf").warning(
            "The model takes observations as the task's wrappers give them. The running "
            "statistics of those wrappers are in its metadata, as wrapper_statistics."
        )
    return {
        "run": run.name,
        "step": step,
        "task": run.task,
        "goal": run.goal,
        "environment": task.env_id,
        "action_repeat": task.action_repeat,
        "step_seconds": task.decision_seconds,
        "episode_steps": task.episode_steps,
        "observation_space": task.spec.observation_space,
        "action_space": task.spec.action_space,
        "wrapper_statistics": statistics,
    }
