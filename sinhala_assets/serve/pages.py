"""The pages of one data folder, which `ui` serves beside Dagster's. Each shows the latest build."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from sinhala_assets.errors import encodable
from sinhala_assets.names import AUDIT, EVALUATION, PAIR_REPORT, REPORT
from sinhala_assets.serve.api import MOST_CHARACTERS, speech_api
from sinhala_assets.serve.guard import Access
from sinhala_assets.serve.refusals import RefusalError
from sinhala_assets.serve.review import review_routes
from sinhala_assets.serve.saves import SavedVoices
from sinhala_assets.serve.server import new_app, page, templates
from sinhala_assets.serve.streaming import SpeechQueue
from sinhala_assets.store import Store

_REPORTS = {
    "audit": (AUDIT, "audit.html"),
    "evaluation": (EVALUATION, "evaluation.html"),
    "validation": (REPORT, "report.html"),
    "pair": (PAIR_REPORT, "report.html"),
}


def pages_app(store: Store) -> FastAPI:
    app = new_app(Access())
    app.state.links = links = encodable(templates.get_template("links.html").render(folder=store.root))
    app.include_router(speech_api(SavedVoices(store).offers, SpeechQueue()))
    app.include_router(review_routes(store))

    @app.get("/")
    def home() -> Response:
        return RedirectResponse("/review")

    @app.get("/try")
    def try_it(request: Request) -> Response:
        return page(request, "try.html", most=MOST_CHARACTERS)

    @app.get("/{name}")
    def report(name: str, request: Request) -> Response:
        if name not in _REPORTS:
            raise RefusalError(404, "There is no such page.", "not_found")
        asset, file = _REPORTS[name]
        if not (key := store.latest().builds.get(asset)):
            return page(request, "message.html", title="No report yet", message=f"{store.remedy(asset)}.")
        saved = (store.read(asset, key).folder / file).read_text(encoding="utf-8")
        # The file itself has no links, since it must open on its own.
        return HTMLResponse(saved.replace("<h1>", f"{links}<h1>", 1))

    return app
