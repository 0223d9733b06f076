"""Runs an app under the real uvicorn, in a thread, so that a test can also reach inside it."""

import threading
from contextlib import contextmanager

import httpx
import uvicorn

from sinhala_assets import Voice
from sinhala_assets.serve.guard import Access
from sinhala_assets.serve.server import address_of, listen
from sinhala_assets.serve.voices import by_name, voices_app


def app_of(places, key="", origins=()):
    """What `serve` makes of these voices."""
    voices = {name: own for place in places for name, own in by_name(str(place), Voice.load(place)).items()}
    return voices_app(voices, Access(key, origins, from_containers=True))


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
