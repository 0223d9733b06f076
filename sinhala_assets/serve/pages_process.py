"""Serves a data folder's pages on a socket that `ui` hands over. It ends when its standard input closes."""

import os
import socket
import sys
import threading
from pathlib import Path

from sinhala_assets.serve.pages import pages_app
from sinhala_assets.serve.ports import earlier_listeners
from sinhala_assets.serve.server import run
from sinhala_assets.store import Store


def _end_with_the_ui() -> None:
    sys.stdin.buffer.read()
    # Every write is atomic, and a sentence that is being spoken could take minutes.
    os._exit(0)


def main(data_dir: str, descriptor: str) -> None:
    """Serves the pages on the socket with that descriptor."""
    threading.Thread(target=_end_with_the_ui, daemon=True).start()
    store = Store(Path(data_dir))
    listener = socket.socket(fileno=int(descriptor))
    run(
        pages_app(store), [listener, *earlier_listeners(store, listener.getsockname()[0])], log_requests=False
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
