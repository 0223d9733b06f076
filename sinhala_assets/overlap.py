"""Slow imports, made cheaper and overlapped with work that waits for the disk."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module


@contextmanager
def without_gc() -> Iterator[None]:
    """An import makes objects that never die, and scanning them as it goes can cost seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def import_all(*modules: str) -> None:
    with without_gc():
        for module in modules:
            import_module(module)


@contextmanager
def meanwhile(head_start: Callable[[], None]) -> Iterator[None]:
    """Does work beside the body that is due later anyway. If it fails, it fails again then, and says why."""

    def attempt() -> None:
        with suppress(Exception):
            head_start()

    # Beside an import, each chunk of a file waits this long for the interpreter, several times over.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(usual / 50)
    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    try:
        yield
        thread.join()
    finally:
        sys.setswitchinterval(usual)
