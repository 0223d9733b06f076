"""Shows a build's saved report, and says above it where it no longer tells how things are."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from sinhala_assets.audit.table import read_table
from sinhala_assets.errors import UserError, encodable, first_few
from sinhala_assets.evaluate.verdict import EvaluationManifest
from sinhala_assets.files import stamp
from sinhala_assets.names import AUDIT, EVALUATION, PAIR_REPORT, Q4NX, REPORT, SEGMENTS
from sinhala_assets.records import MANIFEST
from sinhala_assets.reports.pages import as_date
from sinhala_assets.reports.validation import local_pair_files
from sinhala_assets.segments.build import read_segments
from sinhala_assets.serve.refusals import RefusalError
from sinhala_assets.serve.server import page, templates
from sinhala_assets.settings import load_settings
from sinhala_assets.store import Build, Store
from sinhala_assets.train.finetune import finetune_named
from sinhala_assets.transcripts.corpus import corpus_recipe

_REPORTS = {
    "segments": (SEGMENTS, "segments.html"),
    "audit": (AUDIT, "audit.html"),
    "evaluation": (EVALUATION, "evaluation.html"),
    "validation": (REPORT, "report.html"),
    "pair": (PAIR_REPORT, "report.html"),
}
# Stored pair reports of these versions say "no difference was found" of files with other weights too.
_PAIRS_OF_LAYOUTS_ONLY = ("1", "2")


def report_page(store: Store, name: str, request: Request) -> Response:
    """Answers with the latest report of a kind, or the one that the address names as `build`."""
    if name not in _REPORTS:
        raise RefusalError(404, "There is no such page.", "not_found")
    asset, file = _REPORTS[name]
    latest = store.latest().get(asset)
    key = request.query_params.get("build", latest)
    if not key:
        message = f"{store.unfinished(asset)} {store.remedy(asset)}."
        return page(request, "message.html", title="No report yet", message=message)
    if key != latest and key not in {build.key for build in store.builds(asset)}:
        message = "That report is no longer kept. The links above show the latest."
        raise RefusalError(404, message, "not_found")
    build = store.read(asset, key)
    saved = (build.folder / file).read_text(encoding="utf-8")
    made = (build.folder / MANIFEST).stat().st_mtime
    doubts = [store.unfinished(asset) if key == latest else "A later report has replaced it."]
    doubts += _changes_since(store, build, made)
    notice = templates.get_template("report_notice.html").render(
        doubts=[*filter(None, doubts)],
        made="" if "<time" in saved else as_date(time.localtime(made)),
        latest="" if key == latest else f"/{name}",
        remedy=store.remedy(asset),
    )
    # The file itself has no links, since it must open on its own.
    saved = saved.replace("<h1>", f"{request.app.state.links}<h1>", 1)
    return HTMLResponse(saved.replace("</h1>", f"</h1>{encodable(notice)}", 1))


def _changes_since(store: Store, build: Build, made: float) -> Iterator[str]:
    recipe = build.plan.recipe
    if build.asset == PAIR_REPORT:
        with suppress(UserError, OSError):
            if [stamp(file) for file in local_pair_files(recipe)] == recipe.get("stamps"):
                if build.plan.version in _PAIRS_OF_LAYOUTS_ONLY:
                    yield "It did not compare the two files' weights."
                return
        yield "Its files have changed or are gone."
    elif build.asset == REPORT:
        model = store.find_intact(Q4NX, store.latest().get(Q4NX))
        if not model or model.identity != build.plan.inputs[Q4NX]:
            yield "The q4nx file has changed since."
        reference = recipe["reference"]
        was_written = reference and stamp(Path(reference)) != recipe["stamp"]
        if was_written or reference != load_settings(store.root).q4nx_reference:
            yield "The reference has changed since."
    elif build.asset == EVALUATION:
        yield from _changed_finetunes(store, build, made)
    elif _corpus_changed(store, build, made):
        yield "The transcripts, the clips or your decisions have changed since."


def _changed_finetunes(store: Store, build: Build, made: float) -> Iterator[str]:
    changed: dict[str, None] = {}
    for score in build.manifest(EvaluationManifest).models:
        if score.name:
            checkpoints = finetune_named(store, score.name).checkpoints()
            hashes = {checkpoint.sha256 for checkpoint in checkpoints}
            is_gone = bool(score.sha256) and score.sha256 not in hashes
            if is_gone or any(_written_after(checkpoint.path, made) for checkpoint in checkpoints):
                changed[score.name] = None
    if changed:
        yield f"The saved weights of {first_few([*changed])} have changed since."


def _corpus_changed(store: Store, build: Build, made: float) -> bool:
    try:
        now = corpus_recipe(store, load_settings(store.root))
    except (UserError, OSError):
        return True
    rows: Any = read_table(build.path).itertuples() if build.asset == AUDIT else read_segments(build)
    clips = {row.clip for row in rows if row.audio}
    # An audit is used again if the decisions come back to what it was made from.
    has_decisions = build.asset == AUDIT and store.decisions.exists()
    return (
        any(build.plan.recipe.get(key) != value for key, value in now.items())
        or any(_written_after(Path(clip), made) for clip in clips)
        or (has_decisions and _written_after(store.decisions, build.state.used))
    )


def _written_after(path: Path, moment: float) -> bool:
    return not path.exists() or path.stat().st_mtime > moment
