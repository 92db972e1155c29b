"""Loading a policy that was trained elsewhere: a stable-baselines3 model, ONNX, or any object."""

import inspect
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from sb3_contrib.ars.policies import ARSPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.save_util import load_from_pkl, load_from_zip_file
from stable_baselines3.common.vec_env import VecNormalize, VecTransposeImage

from rlhf.agent.policy import Policy
from rlhf.core.errors import UserError
from rlhf.core.optional import import_optional
from rlhf.core.paths import format_path
from rlhf.core.transitions import Array
from rlhf.core.user_code import import_object, wrap_user_errors
from rlhf.envs.base import Task
from rlhf.envs.custom.task import CustomTask
from rlhf.envs.custom.wrapper_statistics import list_layers
from rlhf.envs.spaces import (
    conform_value,
    describe_spaces,
    get_leaf,
    get_shapes,
    list_leaves,
    select_row,
    validate_spaces_match,
)
from rlhf.envs.tensor_layout import TensorLayout

# Pickled functions, which play no part in acting, and often fail to load in another Python.
_SKIPPED_OBJECTS = dict.fromkeys(["learning_rate", "lr_schedule", "clip_range", "clip_range_vf"])


@dataclass(frozen=True)
class ExternalPolicy:
    name: str
    model: Any  # has stable-baselines3's `predict`
    action_space: gym.Space[Any]
    normalizer: VecNormalize | None = None
    takes_masks: bool = False

    def choose_action(self, observation: Any, mask: Array | None = None) -> Any:
        """Return the environment's action for one observation, without exploration noise."""
        masks = {"action_masks": mask} if self.takes_masks and mask is not None else {}
        with wrap_user_errors(f"The initial policy {self.name}"):
            if self.normalizer:
                observation = self.normalizer.normalize_obs(observation)
            result = self.model.predict(observation, deterministic=True, **masks)
            if not (isinstance(result, tuple) and len(result) == 2):
                raise UserError(f"The predict of {self.name} must return (action, state).")
            try:
                return conform_value(self.action_space, result[0])
            except UserError as error:
                raise UserError(
                    f"The initial policy {self.name} gave a wrong action. {error}"
                ) from None


def load_external_policy(value: Any, name: str, vec_normalize: str, task: Task) -> ExternalPolicy:
    """`value` is a path, `module:name`, or an object. Raises `UserError` unless it fits `task`.

    A .zip file and the file `vec_normalize` are unpickled, so both must come from the user.
    """
    model, normalizer, expects_normalizer = value, None, False
    if isinstance(value, str | os.PathLike):
        suffix = Path(value).suffix.lower()
        if suffix == ".zip":
            model, expects_normalizer = _load_zip(Path(value))
        elif suffix == ".onnx":
            model = OnnxPolicy(Path(value), task)
        elif ":" in name:
            model = import_object(name)
        else:
            raise UserError(
                f"initial_policy cannot be {name!r}. Give FILE.zip, FILE.onnx or module:name."
            )
    if not callable(getattr(model, "predict", None)) or isinstance(model, type):
        raise UserError(f"The initial policy {name} must be an object with a predict method.")
    if isinstance(model, BaseAlgorithm):
        normalizer = None if vec_normalize == "off" else model.get_vec_normalize_env()
        instance = cast(CustomTask, task).recipe.instance if task.source else None
        if any(layer is normalizer for layer in list_layers(instance)):
            normalizer = None  # the task's observations have passed through it already
        else:
            expects_normalizer = _was_normalized(vars(model))
        model = model.policy
    _validate_model_spaces(name, model, task)
    if vec_normalize not in ("none", "off"):
        normalizer = _load_normalizer(Path(vec_normalize), task)
    elif expects_normalizer and not normalizer and vec_normalize == "none":
        raise UserError(
            f"{name} was trained under VecNormalize. Name its statistics with --vec-normalize "
            "FILE.pkl, or give --vec-normalize off if it normalized only rewards."
        )
    takes_masks = "action_masks" in inspect.signature(model.predict).parameters
    policy = ExternalPolicy(name, model, task.spaces.action_space, normalizer, takes_masks)
    with task.make_env() as env:
        observation, _ = env.reset(seed=0)
        policy.choose_action(observation, env.get_action_mask())
    return policy


class OnnxPolicy:
    """A model whose first input is a batch of observations, laid out as by `rlhf export-policy`.

    Its output `action`, or else its first, is the action, or a score for each of a Discrete's.
    """

    def __init__(self, path: Path, task: Task) -> None:
        runtime, spaces = import_optional("onnxruntime"), task.spaces
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        with _wrap_load_errors(path, "an ONNX model"):
            self._session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._spaces, self._action_layout = spaces, TensorLayout(spaces.action_space)
        self._layout = TensorLayout(spaces.observation_space, task.spec.encoding.readings)
        self._input, *others = self._session.get_inputs()
        outputs = {each.name: each for each in self._session.get_outputs()}
        self._output = outputs.get("action", next(iter(outputs.values())))
        self._other_names = [each.name for each in others]
        action_shapes = [self._action_layout.shape]
        if isinstance(spaces.action_space, gym.spaces.Discrete):
            action_shapes += [(1,), (int(spaces.action_space.n),)]
        if not (
            _fits_shape(self._input.shape, self._layout.shape)
            and any(_fits_shape(self._output.shape, shape) for shape in action_shapes)
            and {*self._other_names} <= {"action_mask"}
        ):
            inputs = " and ".join(f"{x.name} {x.shape}" for x in self._session.get_inputs())
            raise UserError(
                f"{path} maps {inputs} to {self._output.name} {self._output.shape}, and "
                f"{task.name} has {describe_spaces(spaces)}."
            )

    def predict(
        self, observation: Any, deterministic: bool = True, action_masks: Array | None = None
    ) -> tuple[Any, None]:
        space = self._spaces.observation_space
        buffers: Any = create_empty_array(space, 1)
        batch = concatenate(space, [observation], buffers)
        dtype = {"tensor(double)": np.float64, "tensor(uint8)": np.uint8, "tensor(int64)": np.int64}
        feeds = {
            self._input.name: np.asarray(
                self._layout.pack(batch), dtype.get(self._input.type, np.float32)
            )
        }
        if self._other_names and action_masks is not None:
            feeds["action_mask"] = action_masks[None].astype(np.float32)
        [actions] = self._session.run([self._output.name], feeds)
        if (
            isinstance(choices := self._spaces.action_space, gym.spaces.Discrete)
            and actions.size > 1
        ):
            actions = actions.argmax(-1) + choices.start
        return select_row(self._action_layout.unpack(actions), 0), None


def _load_zip(path: Path) -> tuple[BasePolicy, bool]:
    """Return the policy, whatever its algorithm, and whether it was trained under VecNormalize."""
    with _wrap_load_errors(path, "a stable-baselines3 model"):
        with zipfile.ZipFile(path) as archive:
            if not {"data", "policy.pth"} <= {*archive.namelist()}:
                raise ValueError("it lacks data or policy.pth")
        data, parameters, _ = load_from_zip_file(
            path, custom_objects=_SKIPPED_OBJECTS, device="cpu"
        )
        assert data
        arguments = data["policy_kwargs"] | ({"use_sde": True} if data.get("use_sde") else {})
        spaces, policy_class = (
            (data["observation_space"], data["action_space"]),
            data["policy_class"],
        )
        lr_schedules = [] if issubclass(policy_class, ARSPolicy) else [lambda _: 0.0]
        policy = policy_class(*spaces, *lr_schedules, **arguments)
        policy.load_state_dict(parameters["policy"])
    return policy, _was_normalized(data)


def _was_normalized(attributes: dict[str, Any]) -> bool:
    """Return whether an algorithm's attributes prove that it was trained under VecNormalize.

    An on-policy one has `_last_original_obs` only then. An off-policy one otherwise keeps its
    previous observation there, so `_last_obs` must also have another dtype, or leave the space.
    """
    original, last = attributes.get("_last_original_obs"), attributes.get("_last_obs")
    if original is None or last is None or "buffer_size" not in attributes:
        return original is not None
    for path, leaf in list_leaves(attributes["observation_space"]):
        if isinstance(leaf, gym.spaces.Box):
            raw, processed = get_leaf(original, path), get_leaf(last, path)
            is_inside = [((leaf.low <= x) & (x <= leaf.high)).all() for x in (raw, processed)]
            if raw.dtype != processed.dtype or is_inside == [True, False]:
                return True
    return False


def _load_normalizer(path: Path, task: Task) -> VecNormalize:
    with _wrap_load_errors(path, "the statistics of a VecNormalize"):
        if not isinstance(normalizer := load_from_pkl(path), VecNormalize):
            raise ValueError(f"it holds a {type(normalizer).__name__}")
    validate_spaces_match(str(path), normalizer, task.name, task.spaces)
    return normalizer


def _validate_model_spaces(name: str, model: Any, task: Task) -> None:
    if isinstance(model, Policy):
        model = model.spaces
    if not all(hasattr(model, key) for key in ("observation_space", "action_space")):
        return
    space, own = model.observation_space, task.spaces.observation_space
    if isinstance(model, BasePolicy) and get_shapes(space) == get_shapes(_transpose_images(own)):
        space = own  # its `predict` moves the channels first
    spaces = SimpleNamespace(observation_space=space, action_space=model.action_space)
    validate_spaces_match(name, spaces, task.name, task.spaces)


def _transpose_images(space: gym.Space[Any]) -> gym.Space[Any]:
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict({key: _transpose_images(part) for key, part in space.items()})
    is_image = isinstance(space, gym.spaces.Box) and is_image_space(space)
    return VecTransposeImage.transpose_space(space) if is_image else space  # type: ignore[arg-type]


def _fits_shape(declared: list[Any], shape: tuple[int, ...]) -> bool:
    """`declared` begins with the batch. Any of its axes may be symbolic."""
    sizes = zip(declared[1:], shape, strict=False)
    return len(declared) == len(shape) + 1 and all(a == b or type(a) is not int for a, b in sizes)


@contextmanager
def _wrap_load_errors(path: Path, description: str) -> Iterator[None]:
    if not os.path.isfile(path):  # noqa: PTH113  (it raises for no path, however malformed)
        raise UserError(f"There is no file {format_path(path)}.")
    try:
        yield
    except Exception as error:  # unpickling and protobuf raise many kinds
        cause = " ".join(str(error).split()).rstrip(".")[-200:] or repr(error)
        raise UserError(f"Cannot load {path} as {description}: {cause}.") from None
