"""Where networks run, at what precision, and with how many threads."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from rlhf.core.errors import UserError

CPU = torch.device("cpu")

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_MAX_THREADS = 8  # a minibatch is too small to split further


def select_device(name: str, has_images: bool) -> torch.device:
    """Parse --device. "auto" takes a GPU only for images: it slows small networks down."""
    if name == "auto":
        name = "cuda" if has_images and torch.cuda.is_available() else "cpu"
    kind, _, index = name.lower().partition(":")
    if kind not in ("cpu", "cuda") or not re.fullmatch(r"\d{0,9}", index):
        raise UserError(f"device cannot be {name!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= (gpu_count := torch.cuda.device_count()):
        raise UserError(
            f"There is no device {name}: torch finds {gpu_count} GPUs. Use --device cpu."
        )
    return torch.device("cuda", int(index or 0))


@cache
def has_bfloat16(device: torch.device) -> bool:
    """In hardware: where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))


def use_bfloat16(device: torch.device) -> torch.autocast:
    is_enabled = has_bfloat16(device) and not torch.compiler.is_exporting()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_enabled)


def retain_freed_memory() -> None:
    """glibc would return each batch to the system, and page-fault the next one in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_M_MMAP_THRESHOLD, 2**27):  # older versions refuse one this high
            mallopt(_M_TRIM_THRESHOLD, 2**29)


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextmanager
def disable_distribution_validation() -> Iterator[None]:
    distribution = torch.distributions.Distribution
    previous = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(previous)


@contextmanager
def configure_torch(core_count: int = 1, has_images: bool = False) -> Iterator[None]:
    """Remove overheads that, for small networks, exceed the arithmetic.

    They are argument checks, idle threads, and the subnormals that unused weights decay to.
    """
    torch.set_flush_denormal(True)
    try:
        thread_count = min(core_count, _MAX_THREADS) if has_images else 1
        with disable_distribution_validation(), limit_threads(thread_count):
            yield
    finally:
        torch.set_flush_denormal(False)
