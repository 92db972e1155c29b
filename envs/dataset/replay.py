"""Rendering recorded steps in a simulator: from their poses, or by repeating their actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlhf.core.errors import UserError
from rlhf.core.task_spec import TaskSpec
from rlhf.core.transitions import Array
from rlhf.envs.base import TaskEnv
from rlhf.envs.custom.capture import compress_frame
from rlhf.envs.custom.env import open_env
from rlhf.envs.custom.mujoco_camera import render_simulator
from rlhf.envs.custom.recipe import EnvRecipe
from rlhf.envs.dataset.episodes import Episode
from rlhf.envs.spaces import select_row

_TOLERANCE = 1e-3


class EpisodeRenderer:
    """It runs in a worker, as the environment's other copies do."""

    def __init__(self, recipe: EnvRecipe, spec: TaskSpec) -> None:
        self._env = open_env(recipe, spec, record=True)
        self.close = self._env.close

    def render_steps(self, episode: Episode, steps: Sequence[int]) -> list[bytes]:
        """Return the compressed frame after each of `steps`."""
        simulator: Any = self._env.unwrapped
        if (poses := _recover_poses(simulator, episode)) is None:
            return [state.item() for state in replay_episode(self._env, episode, steps)]
        frames = []
        for step in steps:
            simulator.set_state(poses[step + 1], simulator.data.qvel.copy())
            frames.append(compress_frame(render_simulator(simulator)))
        return frames


def replay_episode(env: TaskEnv, episode: Episode, steps: Sequence[int]) -> list[Array]:
    """Return the render state after each of `steps`. Raises `UserError` if the replay diverges."""
    spaces, states, chosen = env.task.spaces, {}, set(steps)
    columns = slice(spaces.vector_size if spaces.image_shape else None)  # images are stored lossily
    env.reset(seed=episode.seed, options=episode.options)
    for step in range(max(steps) + 1):
        observation = env.step(select_row(episode.actions, step))[0]
        actual, recorded = (
            spaces.encode_observations(each)[columns]
            for each in (observation, select_row(episode.observations, step + 1))
        )
        if episode.seed is None or not np.allclose(actual, recorded, _TOLERANCE, _TOLERANCE):
            cause = "it has no seed" if episode.seed is None else f"step {step} differs"
            raise UserError(f"{env.task.env_id} cannot replay episode {episode.id}: {cause}.")
        if step in chosen:
            states[step] = env.get_render_state()
    return [states[step] for step in steps]


def _recover_poses(simulator: Any, episode: Episode) -> Array | None:
    """Return the (steps + 1, nq) positions of one of Gymnasium's MuJoCo robots, if it is one.

    Its observations omit the root's horizontal position, which is integrated from its velocity.
    """
    structure = getattr(simulator, "observation_structure", {})
    if "skipped_qpos" not in structure or np.ndim(episode.observations) != 2:
        return None
    skipped, size = structure["skipped_qpos"], structure["qpos"]
    if skipped + size != simulator.model.nq or structure["qvel"] != simulator.model.nv:
        return None
    positions = simulator.dt * episode.observations[:, size : size + skipped].cumsum(0)
    return np.concatenate([positions, episode.observations[:, :size]], axis=1)
