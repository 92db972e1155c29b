"""Ctrl-C and SIGTERM as requests, to be honored where the state can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class StopRequested(KeyboardInterrupt):
    """Through the database, as from the dashboard."""


@contextmanager
def defer_signals() -> Iterator[threading.Event]:
    """The first signal sets the event. A second one acts as usual, in case the run hangs."""
    stop = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()  # others get no signals
    previous = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if is_main}

    def handle_signal(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, previous[signal.Signals(number)])

    for number in previous:
        signal.signal(number, handle_signal)
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
