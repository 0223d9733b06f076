"""Slow imports, made cheaper."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module


@contextmanager
def without_gc() -> Iterator[None]:
    """An import makes objects that never die, and scanning them as it goes can cost seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def importing_meanwhile(*modules: str) -> Iterator[None]:
    """Imports in a thread, while the body waits for the disk. A failure shows where the module is used."""

    def load() -> None:
        with without_gc(), suppress(ImportError, OSError):
            for module in modules:
                import_module(module)

    # Each chunk that the body writes waits this long for the interpreter, several times over.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(usual / 50)
    (thread := threading.Thread(target=load, daemon=True)).start()
    try:
        yield
        thread.join()
    finally:
        sys.setswitchinterval(usual)
