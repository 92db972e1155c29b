"""A clip as an .npz file. docs/export.md specifies the arrays of each format."""

import io
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from rlhf.core import frames
from rlhf.core.transitions import Array, Transitions

ClipFormat = Literal["poses", "screens", "pictures"]  # named after the array of its render states

_TERMINAL, _ABSORBING = 1, 2  # values of the array `over`


def encode_clip(clip: Transitions, clip_format: ClipFormat) -> bytes:
    """Serialize (steps,) consecutive transitions with render states."""
    arrays = _ENCODERS[clip_format](clip, clip.arrays["render_states"])
    if clip.infos is not None:
        arrays["infos"] = np.frombuffer("\n".join(clip.infos).encode(), dtype=np.uint8)
    file = io.BytesIO()
    arrays |= {"actions": clip.actions, "true_rewards": clip.true_rewards}
    np.savez_compressed(file, allow_pickle=False, **arrays)
    return file.getvalue()


def decode_clip(data: bytes) -> Transitions:
    """Invert `encode_clip`, except that `truncated` is not stored.

    Up to 0.7.0 a preset's clip lacked its first observation, which then repeats the second.
    """
    stored = np.load(io.BytesIO(data), allow_pickle=False)
    actions = stored["actions"]
    if "screens" in stored:
        rest = frames.decompress_array(stored["frames"])
        singles = np.concatenate([stored.get("first_frame", rest[0])[None], rest])
        sequence = frames.stack_frames(singles, len(actions) + 1)
        render_states = frames.decompress_array(stored["screens"])
    else:
        rest = stored["observations"]
        sequence = np.concatenate([stored.get("first_observation", rest[0])[None], rest])
        render_states = stored["poses"] if "poses" in stored else _split_pictures(stored)
    over = stored.get("over", np.zeros(len(actions)))
    infos = stored["infos"].tobytes().decode().split("\n") if "infos" in stored else None
    return Transitions.create(
        sequence[:-1], actions, sequence[1:], over == _TERMINAL
    ).replace_arrays(
        absorbing=over == _ABSORBING,
        true_rewards=stored["true_rewards"],
        render_states=render_states,
        infos=infos and np.array(infos, dtype=object),
    )


def decode_true_rewards(data: bytes) -> Array:
    """Return those before any padding. The other arrays, megabytes for a game, are not read."""
    stored = np.load(io.BytesIO(data), allow_pickle=False)
    rewards = np.asarray(stored["true_rewards"])
    return rewards[stored["over"] != _ABSORBING] if "over" in stored else rewards


def _encode_poses(clip: Transitions, poses: Array) -> dict[str, Array]:
    return {**_encode_vectors(clip), "poses": poses}


def _encode_screens(clip: Transitions, screens: Array) -> dict[str, Array]:
    return {
        "first_frame": clip.observations[0, 0],
        "frames": frames.compress_array(frames.unstack_frames(clip.next_observations)),
        "screens": frames.compress_array(screens),
    }


def _encode_pictures(clip: Transitions, pictures: Array) -> dict[str, Array]:
    pictures = np.where(
        clip.absorbing, np.array(b"", dtype=object), frames.resolve_frames(pictures)
    )
    return {
        **_encode_vectors(clip),
        "over": (_TERMINAL * clip.terminated + _ABSORBING * clip.absorbing).astype(np.int8),
        "pictures": np.frombuffer(b"".join(pictures), dtype=np.uint8),
        "picture_bytes": np.array([len(picture) for picture in pictures]),
    }


def _encode_vectors(clip: Transitions) -> dict[str, Array]:
    return {"first_observation": clip.observations[0], "observations": clip.next_observations}


def _split_pictures(stored: Any) -> Array:
    pictures = np.split(stored["pictures"], stored["picture_bytes"].cumsum()[:-1])
    return np.array([picture.tobytes() for picture in pictures], dtype=object)


_ENCODERS: dict[ClipFormat, Callable[[Transitions, Array], dict[str, Array]]] = {
    "poses": _encode_poses,
    "screens": _encode_screens,
    "pictures": _encode_pictures,
}
