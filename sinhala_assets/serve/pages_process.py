"""Serves a data folder's pages on a socket that `ui` hands over. It ends when its standard input closes."""

import os
import socket
import sys
import threading
from pathlib import Path

from sinhala_assets.serve.pages import pages_app
from sinhala_assets.serve.server import run
from sinhala_assets.store import Store


def _end_with_the_ui() -> None:
    sys.stdin.buffer.read()
    # Every write is atomic, and a sentence that is being spoken could take minutes.
    os._exit(0)


def main(data_dir: str, descriptor: str) -> None:
    threading.Thread(target=_end_with_the_ui, daemon=True).start()
    run(pages_app(Store(Path(data_dir))), socket.socket(fileno=int(descriptor)), log_requests=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
