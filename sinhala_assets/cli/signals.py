"""Ctrl-C and SIGTERM, as one KeyboardInterrupt and the number of the signal."""

import os
import signal
from contextlib import suppress

_pipe: list[int] = []
_received: list[int] = []


def listen() -> None:
    """Starts noting signals in a pipe, which works even while Dagster has swapped the handlers."""
    _pipe[:] = os.pipe()
    for end in _pipe:
        os.set_blocking(end, False)
    signal.set_wakeup_fd(_pipe[1], warn_on_full_buffer=False)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def received() -> int | None:
    """Returns the number of the first SIGINT or SIGTERM, or None if neither has come."""
    with suppress(BlockingIOError):
        numbers = os.read(_pipe[0], 256) if _pipe else b""
        _received.extend(number for number in numbers if number in (signal.SIGINT, signal.SIGTERM))
    return _received[0] if _received else None
