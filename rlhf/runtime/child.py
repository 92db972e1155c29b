"""The entry point of a `ManagedProcess`: it runs calls until its parent's pipe closes."""

import io
import json
import logging
import os
import pkgutil
import queue
import sys
import threading
import traceback

from rlhf.core.errors import UserError
from rlhf.core.text import escape_unencodable_output
from rlhf.runtime.garbage_collection import raise_collection_threshold


def run_calls(report_descriptor: int) -> None:
    calls: queue.Queue[bytes] = queue.Queue()

    def read_calls() -> None:
        # Unbuffered, since a buffer's lock would hang any process that an environment forks.
        for line in io.FileIO(sys.stdin.fileno(), closefd=False):
            calls.put(line)
        os._exit(0)

    def send_report(error: str = "") -> None:
        os.write(report_descriptor, f"{json.dumps({'error': error})}\n".encode())

    raise_collection_threshold()
    os.set_inheritable(report_descriptor, False)
    escape_unencodable_output()
    logging.basicConfig(format="%(levelname)s: %(message)s")
    threading.Thread(target=read_calls, daemon=True).start()
    try:
        while True:
            call = json.loads(calls.get())
            # Appended, so that a user's modules are found but cannot shadow a library.
            sys.path.extend(path for path in call["path"] if path not in sys.path)
            pkgutil.resolve_name(call["target"])(call["db"], send_report, **call["arguments"])
    except KeyboardInterrupt:
        send_report("It was stopped, and has saved.")
    except Exception as error:
        if not isinstance(error, UserError):
            traceback.print_exc()
        send_report(" ".join(str(error).split()) or repr(error))
    os._exit(1)


if __name__ == "__main__":
    run_calls(int(sys.argv[1]))
