"""The web server's bind address and public URL."""

import socket
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import psutil
from pydantic import HttpUrl, ValidationError

from rlhf.core.errors import UserError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8642
_ALL_INTERFACES = "0.0.0.0"
_PROLIFIC_QUERY = "PROLIFIC_PID={{%PROLIFIC_PID%}}&SESSION_ID={{%SESSION_ID%}}"


@dataclass(frozen=True)
class Address:
    host: str = LOOPBACK
    port: int = DEFAULT_PORT
    public_url: str = ""  # a reverse proxy's URL, or a DNS name of this machine

    @property
    def base_url(self) -> str:
        host = (
            next(iter(_list_local_addresses()), LOOPBACK)
            if self.host == _ALL_INTERFACES
            else self.host
        )
        return self.public_url or f"http://{host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        """Whether the URLs work only on this machine."""
        return urlsplit(self.base_url).hostname in (LOOPBACK, "localhost")

    @property
    def is_https(self) -> bool:
        return self.base_url.startswith("https:")

    @property
    def path_prefix(self) -> str:
        return urlsplit(self.base_url).path

    @property
    def host_names(self) -> list[str]:
        """The allowed Host headers. Any other could be a DNS rebinding attack."""
        local_names = (
            [socket.gethostname(), *_list_local_addresses()]
            if self.host == _ALL_INTERFACES
            else [self.host]
        )
        return [LOOPBACK, "localhost", str(urlsplit(self.base_url).hostname), *local_names]

    def make_entry_url(self, secret: str) -> str:
        return f"{self.base_url}/enter/{secret}"

    def make_study_url(self, secret: str) -> str:
        return f"{self.base_url}/join/{secret}?{_PROLIFIC_QUERY}"


def resolve_address(
    host: str | None, port: int | None, public_url: str | None, previous: Address | None = None
) -> Address:
    """Return the address of a server in another process. None means as in `previous`."""
    default = previous or Address()
    public_url = default.public_url if public_url is None else _validate_public_url(public_url)
    return Address(host or default.host, port or default.port, public_url)


def find_free_address(
    host: str | None,
    port: int | None,
    public_url: str | None,
    previous: Address | None = None,
    preferred_port: int | None = None,
) -> Address:
    """Return an address that can be bound now, or raise `UserError`.

    An argument that is None is taken from `previous`, else from the defaults. `preferred_port` is
    tried before the default port.
    """
    default = resolve_address(host, None, public_url, previous)
    host, public_url = default.host, default.public_url
    if port is None and not previous:
        for candidate in filter(None, (preferred_port, DEFAULT_PORT)):
            with suppress(UserError):
                return Address(host, _probe_port(host, candidate), public_url)
        port = 0
    if port is None:
        with suppress(UserError):
            return Address(host, _probe_port(host, default.port), public_url)
        raise UserError(
            f"The raters' links need port {default.port} of {host}, which is not free. Stop any "
            "`rlhf serve` that has it. Another --port or --host would require new links."
        )
    return Address(host, _probe_port(host, port), public_url)


def _probe_port(host: str, port: int) -> int:
    try:
        with socket.create_server((host, port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise UserError(
            f"Cannot serve on port {port} of {host} ({cause}). Choose another --port, or another "
            "--host: an IPv4 address of this machine."
        ) from None


def _validate_public_url(public_url: str) -> str:
    with suppress(ValidationError):
        url = HttpUrl(public_url.strip())
        if not (url.query or url.fragment or url.username):
            return str(url).rstrip("/")
    if public_url:
        raise UserError(
            f"--public-url cannot be {public_url!r}. It looks like https://example.org/rlhf."
        )
    return ""


def _list_local_addresses() -> list[str]:
    addresses = (entry for entries in psutil.net_if_addrs().values() for entry in entries)
    return [a.address for a in addresses if a.family == socket.AF_INET and a.address[:4] != "127."]
