"""The real HTTP server, in a thread of the test process."""

from contextlib import contextmanager
from threading import Thread

from waitress import wasyncore

from rlhf.core.address import find_free_address
from rlhf.labeling_ui.server import create_http_server


@contextmanager
def serve_in_thread(db, public_url=None):
    """Serve `db` on a free loopback port, and yield the address."""
    address = find_free_address(None, 0, public_url)
    server = create_http_server(db, address)
    thread = Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield address
    finally:
        server.task_dispatcher.shutdown()
        # waitress has no shutdown call. Its loop ends when its own thread has closed every socket.
        server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
        thread.join()
