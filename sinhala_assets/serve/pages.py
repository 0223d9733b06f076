"""The pages of one data folder, which `ui` serves beside Dagster's."""

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from sinhala_assets.errors import encodable
from sinhala_assets.serve.api import MOST_CHARACTERS, speech_api
from sinhala_assets.serve.folder_voices import FolderVoices
from sinhala_assets.serve.guard import Access
from sinhala_assets.serve.ports import send_on_if_foreign
from sinhala_assets.serve.reports import report_page
from sinhala_assets.serve.review import review_routes
from sinhala_assets.serve.server import new_app, page, templates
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
