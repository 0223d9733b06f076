"""Shows the log on standard error, and says so when a step takes long without a word."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sinhala_assets.files import log

_MOST_SILENT_SECONDS = 8.0


class _ToStandardError(logging.Handler):
    last_line = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        print(label + record.getMessage() + getattr(record, "in_a_terminal", ""), file=sys.stderr)
        _ToStandardError.last_line = time.monotonic()


def show_log() -> None:
    """Sends the program's progress and warnings to standard error."""
    log.handlers = [_ToStandardError()]
    log.propagate = False
    log.setLevel(logging.INFO)


@contextmanager
def heartbeat() -> Iterator[None]:
    """Prints how long the work inside has taken, whenever the log has been silent for a while."""
    started = time.monotonic()
    over = threading.Event()

    def beat() -> None:
        last_beat = started
        while not over.wait(_MOST_SILENT_SECONDS / 16):
            if time.monotonic() - max(last_beat, _ToStandardError.last_line) > _MOST_SILENT_SECONDS:
                last_beat = time.monotonic()
                minutes, seconds = divmod(round(last_beat - started), 60)
                print(f"Still working, after {minutes}:{seconds:02}", file=sys.stderr)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        over.set()
