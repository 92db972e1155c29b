"""Reading user-written text and TOML files."""

import math
import os
import select
import time
import tomllib
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from rlhf.core.errors import UserError
from rlhf.core.paths import wrap_path_errors
from rlhf.core.settings import PATH_SETTINGS

_MAX_TOML_BYTES = 100_000
_STREAM_TIMEOUT_SECONDS = 10
_MAX_CP1252_CHAOS = 1.0  # Cyrillic or Japanese text that is decoded as Windows-1252 scores higher


def decode_text(data: bytes, file_name: str) -> str:
    """Decode UTF-8, UTF-16 with a byte-order mark, or Windows-1252; else raise `UserError`."""
    # With the default threshold and ranking, valid UTF-8 such as "Ωmega" is read as Windows-1252.
    matches = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    plausible = [m for m in matches if m.encoding != "cp1252" or m.chaos < _MAX_CP1252_CHAOS]
    match = min(plausible, key=lambda m: m.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise UserError(
            f"{file_name} is not text in UTF-8, UTF-16 or Windows-1252. Save it again as UTF-8."
        )
    return str(match)


def read_text(path: Path, max_bytes: int) -> str:
    """Return the text of a file, pipe or device, with "\\n" line endings."""
    with wrap_path_errors("read", path):
        if path.is_fifo() or path.is_char_device():
            data = _read_stream(path, max_bytes + 1)
        else:
            with path.open("rb") as file:
                data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise UserError(f"{path} is over {max_bytes:,} bytes: is it the right file?")
    return decode_text(data, str(path)).replace("\r\n", "\n").replace("\r", "\n")


def _read_stream(path: Path, max_bytes: int) -> bytes:
    """Read a pipe or device until its end or `max_bytes`; raise `UserError` on a timeout."""
    data, deadline = b"", time.monotonic() + _STREAM_TIMEOUT_SECONDS
    # Non-blocking, since opening a named pipe otherwise blocks until it has a writer.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as stream:
        while len(data) < max_bytes:
            timeout = deadline - time.monotonic()
            if timeout <= 0 or not select.select([stream], [], [], timeout)[0]:
                raise UserError(
                    f"{path} is a pipe or device that did not end within "
                    f"{_STREAM_TIMEOUT_SECONDS} s. Give a regular file."
                )
            if (chunk := stream.read(max_bytes - len(data))) == b"":
                break
            data += chunk or b""
    return data


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file and normalize its top-level keys, or raise `UserError`."""
    try:
        table = tomllib.loads(read_text(path, _MAX_TOML_BYTES))
        repr(table)  # raises ValueError for a hexadecimal integer too long to print or store
        return _normalize_keys(table, path)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not TOML: {error}.") from None


def normalize_settings(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return `table` with normalized keys and lowercase strings, except for paths and imports."""
    items = _normalize_keys(table, path).items()
    return {
        k: v.lower() if isinstance(v, str) and ":" not in v and k not in PATH_SETTINGS else v
        for k, v in items
    }


def _normalize_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Accept flag spellings: keys are lowercased, and dashes become underscores."""
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise UserError(f"{path} gives one setting twice, under two spellings. Keep one.")
    return values
