"""Networks and optimizers as one safetensors file, which holds arrays and never code."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rlhf.core.errors import UserError

Parts = Mapping[str, nn.Module | Optimizer]

# Attribute names, and the names under which released checkpoints store them.
_STORED_NAMES = {
    "normalizer": "standardiser",
    "has_background": "known",
    "image_encoder": "glance",
    "image_encoders": "glances",
}
_ADAM_KEYS = "step", "exp_avg", "exp_avg_sq"


def dump_parts(parts: Parts) -> bytes:
    """Serialize each part's tensors as `PART/KEY`. Optimizer options come from the settings."""
    tensors: dict[str, Tensor] = {}
    for name, part in parts.items():
        state = part.state_dict()
        if isinstance(part, Optimizer):
            state = {
                f"{i}.{key}": v for i, slot in state["state"].items() for key, v in slot.items()
            }
        for key, value in state.items():  # copied, because safetensors refuses shared memory
            tensors[_get_stored_key(name, key)] = value.to("cpu", copy=True).contiguous()
    return safetensors.torch.save(tensors)


def load_parts(
    parts: Mapping[str, nn.Module | Optimizer | list[nn.Parameter]],
    data: bytes,
    step: int | None = None,
    complete: bool = False,
) -> None:
    """Restore `parts`, or raise `UserError` for a missing, extra, misshapen or non-finite tensor.

    With `complete`, `data` may hold no other part. At `step` 0 it may lack the agent, since
    --reward-from stores only a reward model there. A list of parameters replaces an optimizer that
    was not constructed: its state is validated and discarded.
    """
    tensors = safetensors.torch.load(data)
    is_reward_only = step == 0 and all(key.startswith("ensemble") for key in tensors)
    for name, part in parts.items():
        if is_reward_only and not name.startswith("ensemble"):
            continue
        if isinstance(part, Optimizer):
            slots = _pop_optimizer_state(tensors, name, part.param_groups[0]["params"])
            part.load_state_dict({**part.state_dict(), "state": slots})
        elif isinstance(part, list):
            _pop_optimizer_state(tensors, name, part)
        else:
            # A user's network may be initialized with infinities, as in an attention mask.
            state = {
                key: _pop_tensor(tensors, name, key, value.shape, bool(value.isinf().any()))
                for key, value in part.state_dict().items()
            }
            part.load_state_dict(state)
    for key in tensors:
        if complete or key.partition("/")[0] in parts:
            raise UserError(f"The checkpoint has the unexpected key {key[:100]!r}.")


def _pop_optimizer_state(
    tensors: dict[str, Tensor], name: str, parameters: Iterable[Tensor]
) -> dict[int, dict[str, Tensor]]:
    slots: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for index, parameter in enumerate(parameters):
        # Adam has state only for the parameters that have had a gradient.
        if any(f"{name}/{index}.{key}" in tensors for key in _ADAM_KEYS):
            for key in _ADAM_KEYS:
                shape = torch.Size() if key == "step" else parameter.shape
                slots[index][key] = _pop_tensor(tensors, name, f"{index}.{key}", shape)
    return slots


def _pop_tensor(
    tensors: dict[str, Tensor], part: str, key: str, shape: torch.Size, allow_infinity: bool = False
) -> Tensor:
    if (tensor := tensors.pop(key := _get_stored_key(part, key), None)) is None:
        raise UserError(f"The checkpoint lacks the key {key}.")
    if tensor.shape != shape:
        raise UserError(
            f"The checkpoint's {key} has shape {tuple(tensor.shape)}, and the run's settings need "
            f"{tuple(shape)}."
        )
    if tensor.isnan().any() or (not allow_infinity and tensor.isinf().any()):
        raise UserError(f"The checkpoint's {key} holds NaN or infinity.")
    return tensor


def _get_stored_key(part: str, key: str) -> str:
    return f"{part}/{'.'.join(_STORED_NAMES.get(name, name) for name in key.split('.'))}"
