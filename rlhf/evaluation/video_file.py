"""The output file of `rlhf video`."""

from pathlib import Path

from rlhf.core.output_file import OutputFormat

# A trailing MP4 "free" box. Players skip it, and an editor that rewrites the video drops it.
_MARKER = (18).to_bytes(4, "big") + b"free" + b"rlhf video"


def _has_marker(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_MARKER)))
        return file.read() == _MARKER


_FORMAT = OutputFormat("rlhf video", "The video is an MP4", ".mp4", _has_marker)
validate_video_path = _FORMAT.validate_path


def write_video(path: Path, video: bytes, force: bool) -> None:
    _FORMAT.write_file(path, video + _MARKER, force)
