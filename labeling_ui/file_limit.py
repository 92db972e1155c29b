"""The server's connection limit, derived from the process's limit on open files."""

import logging
import resource

import psutil

_MAX_CONNECTIONS = 900  # a browser keeps up to six open
_FD_SETSIZE = 1024  # select() rejects any higher file descriptor
_RESERVED_DESCRIPTORS = 64  # for the database pool, journals, static files and subprocess pipes
_MIN_CONNECTIONS = 8


def configure_connection_limit() -> int:
    """Raise the soft RLIMIT_NOFILE as far as is useful, and return how many connections fit."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    file_limit = _cap_file_limit(hard_limit)
    if _cap_file_limit(soft_limit) < file_limit:
        resource.setrlimit(resource.RLIMIT_NOFILE, (file_limit, hard_limit))
    available = file_limit - psutil.Process().num_fds() - _RESERVED_DESCRIPTORS
    connection_limit = max(_MIN_CONNECTIONS, min(_MAX_CONNECTIONS, available))
    if file_limit < _FD_SETSIZE:
        logging.getLogger("rlhf").warning(
            f"The hard limit of {file_limit} open files (ulimit -Hn) allows {connection_limit} "
            "connections at once. Further connections wait."
        )
    return connection_limit


def _cap_file_limit(limit: int) -> int:
    return _FD_SETSIZE if limit == resource.RLIM_INFINITY else min(limit, _FD_SETSIZE)
