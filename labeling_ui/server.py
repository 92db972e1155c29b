"""The HTTP server."""

import logging
from collections.abc import Callable

from waitress.server import BaseWSGIServer, MultiSocketServer, create_server

from rlhf.core.address import Address
from rlhf.core.errors import UserError
from rlhf.labeling_ui.app import MAX_FORM_BYTES, create_app
from rlhf.labeling_ui.file_limit import configure_connection_limit
from rlhf.storage.database import Database, retry_on_unavailable

_MAX_BUFFER_BYTES = 2**30  # a larger buffer would spill to a file, and take a second descriptor


def serve(db: Database, address: Address, ready: Callable[[], None]) -> None:
    """Listen on `address`, call `ready`, and serve the app until the process ends."""
    server = create_http_server(db, address)
    ready()
    server.run()


def create_http_server(db: Database, address: Address) -> BaseWSGIServer | MultiSocketServer:
    """Return a server that is bound to `address`. Raise `UserError` if the port is in use."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # preloading comes in bursts
    try:
        return create_server(
            retry_on_unavailable(lambda: create_app(db, address)),
            host=address.host,
            port=address.port,
            url_prefix=address.path_prefix,
            threads=8,
            connection_limit=configure_connection_limit(),
            inbuf_overflow=_MAX_BUFFER_BYTES,
            outbuf_overflow=_MAX_BUFFER_BYTES,
            channel_timeout=30,
            max_request_body_size=MAX_FORM_BYTES,
        )
    except OSError as error:  # another process bound the port after it was found free
        raise UserError(f"port {address.port}: {error.strerror}. Use another --port.") from None
