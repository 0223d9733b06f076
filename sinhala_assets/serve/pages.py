"""The pages of one data folder, as a program to which `ui` hands a socket. It ends when its input closes."""

import os
import socket
import sys
import threading
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from sinhala_assets.errors import encodable
from sinhala_assets.serve.api import MOST_CHARACTERS, speech_api
from sinhala_assets.serve.folder_voices import FolderVoices
from sinhala_assets.serve.guard import Access
from sinhala_assets.serve.ports import earlier_listeners, send_on_if_foreign
from sinhala_assets.serve.reports import report_page
from sinhala_assets.serve.review import review_routes
from sinhala_assets.serve.server import new_app, page, run, templates
from sinhala_assets.serve.streaming import SpeechQueue
from sinhala_assets.store import Store


def pages_app(store: Store) -> FastAPI:
    """Builds the app with every page, and the speech API behind the try page."""

    def own_folder(request: Request) -> None:
        send_on_if_foreign(store, request)

    app = new_app(Access())
    app.router.dependencies.append(Depends(own_folder))
    app.state.links = encodable(templates.get_template("links.html").render(folder=store.root))
    voices = FolderVoices(store)
    app.include_router(speech_api(voices.offers, SpeechQueue()))
    app.include_router(review_routes(store))

    @app.get("/")
    def home() -> Response:
        return RedirectResponse("/review")

    @app.get("/try")
    def try_it(request: Request, voice: str = "", build: str = "") -> Response:
        chosen = voices.name_of_build(build) if build else voice
        return page(request, "try.html", most=MOST_CHARACTERS, chosen=chosen)

    @app.get("/{name}")
    def report(name: str, request: Request) -> Response:
        return report_page(store, name, request)

    return app


def _end_with_the_ui() -> None:
    sys.stdin.buffer.read()
    # Every write is atomic, and a sentence that is being spoken could take minutes.
    os._exit(0)


def main(data_dir: str, descriptor: str) -> None:
    """Serves the pages on the socket with that descriptor."""
    threading.Thread(target=_end_with_the_ui, daemon=True).start()
    store = Store(Path(data_dir))
    listener = socket.socket(fileno=int(descriptor))
    earlier = earlier_listeners(store, listener.getsockname()[0])
    run(pages_app(store), [listener, *earlier], log_requests=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
