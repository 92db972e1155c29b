"""The files of an export. Reads use only generated paths, and never leave the directory."""

import hashlib
import io
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import zstandard
from pydantic import BaseModel, ValidationError

from rlhf.core.clip_format import decode_clip
from rlhf.core.errors import UserError
from rlhf.core.transitions import Transitions
from rlhf.storage.transfer.records import FORMAT_VERSION, RunRecord

RECORD_FILE = "run.json"

_MB = 10**6
_MAX_BYTES_BY_SUFFIX = {
    ".json": 500 * _MB,
    ".csv": 100 * _MB,
    ".npz": 100 * _MB,
    ".mp4": 500 * _MB,
    ".safetensors": 900 * _MB,
}
_MAX_UNPACKED_CLIP_BYTES = 1000 * _MB


def get_clip_path(clip_id: int) -> str:
    return f"clips/c{clip_id}.npz"


def get_video_path(clip_id: int) -> str:
    return f"videos/c{clip_id}.mp4"


def get_weights_path(step: int) -> str:
    return f"weights/{step}.safetensors"


class Validators(NamedTuple):
    """Each raises `UserError` if the file's content does not fit the run's task and settings."""

    clip: Callable[[Transitions, str], None]  # also takes the clip's kind
    weights: Callable[[bytes, int], None]  # also takes the checkpoint's step


class _FormatHeader(BaseModel):
    format: int


class ExportReader:
    def __init__(self, path: Path) -> None:
        if not os.path.exists(path / RECORD_FILE):  # noqa: PTH110, since Path.exists can raise
            raise UserError(f"{path} is not an export: it has no {RECORD_FILE}.")
        self._path = path.resolve()

    def read_file(self, name: str) -> bytes:
        """Read a regular file in the export and within its size limit, or raise `UserError`."""
        path = self._path / name
        try:
            if not path.resolve(strict=True).is_relative_to(self._path) or not path.is_file():
                raise UserError(f"{name} is not a regular file inside the export.")
            if path.stat().st_size > (max_bytes := _MAX_BYTES_BY_SUFFIX[path.suffix]):
                raise UserError(f"{name} is over the limit of {max_bytes // _MB} MB.")
            return path.read_bytes()
        except (OSError, RuntimeError) as error:
            raise UserError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None

    def read_record(self) -> RunRecord:
        data = self.read_file(RECORD_FILE)
        try:
            if _FormatHeader.model_validate_json(data).format > FORMAT_VERSION:
                raise UserError("That export was written by a newer release. Upgrade rlhf.")
            return RunRecord.model_validate_json(data)
        except ValidationError as error:
            problem = error.errors()[0]
            field_path = ".".join(map(str, problem["loc"]))[:200]
            raise UserError(
                f"{RECORD_FILE} is damaged: {field_path} {problem['msg'].lower()}."
            ) from None

    def read_verified_file(self, name: str, record: RunRecord) -> bytes:
        """Like `read_file`, but also verify the checksum that formats after 1 record."""
        data = self.read_file(name)
        if record.format > 1 and hashlib.sha256(data).hexdigest() != record.checksums.get(name):
            raise UserError(f"{name} is damaged: its checksum is not the one in {RECORD_FILE}.")
        return data

    def validate_files(self, record: RunRecord, validators: Validators | None) -> None:
        """Raise `UserError` unless every file is intact and loads, so that none fails in a run."""
        shapes = set()
        for clip in record.answers.clips:
            data = self.read_verified_file(name := get_clip_path(clip.id), record)
            try:
                content = _load_clip(data)
                if validators:
                    validators.clip(content, clip.kind)
            except Exception as error:  # of NumPy, zipfile, zlib, Zstandard or the validator
                raise UserError(f"{name} is damaged: {str(error).rstrip('.')}.") from None
            if clip.kind == "pair":
                shapes.add(tuple(array.shape for array in content.arrays.values()))
            if len(shapes) > 1:
                raise UserError(f"{name} differs in shape from the other clips.")
        for clip_id in record.videos:
            self.read_verified_file(get_video_path(clip_id), record)
        for checkpoint in record.checkpoints:
            data = self.read_verified_file(name := get_weights_path(checkpoint.step), record)
            try:
                safetensors.deserialize(data)
                if validators:
                    validators.weights(data, checkpoint.step)
            except (safetensors.SafetensorError, UserError) as error:
                raise UserError(f"{name} is damaged: {str(error).rstrip('.')}.") from None


def _load_clip(data: bytes) -> Transitions:
    size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    if size <= _MAX_UNPACKED_CLIP_BYTES and "frames" in (stored := np.load(io.BytesIO(data))):
        size += sum(
            zstandard.frame_content_size(stored[name].data) for name in ("frames", "screens")
        )
    if size > _MAX_UNPACKED_CLIP_BYTES:
        raise ValueError(f"it unpacks to over {_MAX_UNPACKED_CLIP_BYTES // _MB} MB")
    clip = decode_clip(data)
    if len({len(array) for array in clip.arrays.values()}) > 1:
        raise ValueError("its arrays differ in length")
    if not all(np.isfinite(a).all() for a in clip.arrays.values() if a.dtype.kind == "f"):
        raise ValueError("it contains NaN or infinity")
    return clip
