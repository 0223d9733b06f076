"""Runs an app under the real uvicorn, in a thread, so that a test can also reach inside it."""

import threading
from contextlib import contextmanager

import httpx
import uvicorn

from sinhala_assets.serve.server import address_of, listen


@contextmanager
def serving(app):
    """Yields a client."""
    server = uvicorn.Server(
        uvicorn.Config(app, loop="asyncio", lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    )
    with listen("127.0.0.1", 0) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            with httpx.Client(base_url=address_of(listener), timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
