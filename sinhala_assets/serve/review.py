"""The review page: every clip of the latest audit, to hear and to decide on."""

import asyncio
from collections import Counter
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel

from sinhala_assets.audio.clips import audible
from sinhala_assets.audio.io import ClipError, write_wav
from sinhala_assets.audit.decision_file import Review
from sinhala_assets.errors import UserError, encodable
from sinhala_assets.files import locked, stamp
from sinhala_assets.names import AUDIT
from sinhala_assets.serve.refusals import RefusalError, read_json
from sinhala_assets.serve.reviewed_audit import ChangedError, ReviewedAudit, Shown
from sinhala_assets.serve.server import page, templates
from sinhala_assets.store import Store
from sinhala_assets.text.normalize import normalize
from sinhala_assets.transcripts.utterance import Choice

CLIPS_A_PAGE = 50
_KEPT_DECODED = 20


@dataclass(frozen=True)
class _Filters:
    """An empty one lets every clip through."""

    status: str
    reason: str
    speaker: str
    decision: str
    find: str
    # "read" for the order of the transcripts, else the worst first.
    order: str

    def let_through(self, row: Any, review: Review | None) -> bool:
        corrected = "corrected" if review and review.correction else ""
        decided = (review.decision, corrected) if review else ("undecided",)
        return (
            self.status in ("", row.status)
            and self.reason in ("", *row.kinds)
            and self.speaker in ("", row.speaker)
            and self.decision in ("", *decided)
            and any(self.find in text for text in (row.id, row.text, row.spoken))
        )


class _Decision(BaseModel):
    decision: Choice
    correction: str | None = None
    seen: Shown | None = None


def _progress(audit: ReviewedAudit, decisions: dict[int, Review]) -> str:
    def is_obeyed(row: Any, review: Review | None) -> bool:
        wanted = (review.decision, review.correction or row.text) if review else ("", row.text)
        return (row.decision, row.audited) == wanted

    waiting = sum(not is_obeyed(row, decisions.get(at)) for at, row in enumerate(audit.rows))
    return f"Decided: {len(decisions):,}." + (f" New since this audit: {waiting:,}." if waiting else "")


def _decoded(store: Store, row: Any) -> Path:
    """A browser asks for a clip in several parts, so the last few are kept as WAV files."""
    path = store.cache.path("playback", [row.audio, row.start, row.end, stamp(Path(row.audio))], ".wav")
    folder = path.parent
    if not path.exists():
        write_wav(path, audible(row))
        with locked(folder / "lock"):
            for old in sorted(folder.glob("*.wav"), key=lambda file: file.stat().st_mtime)[:-_KEPT_DECODED]:
                old.unlink()
    return path


def review_routes(store: Store) -> APIRouter:
    """Builds the routes of the page, of each clip's audio, and of its decision."""
    router = APIRouter()

    # A page that is open goes on with its own audit, even after a newer one.
    @lru_cache(2)
    def audit_of(key: str) -> ReviewedAudit:
        if key not in {build.key for build in store.builds(AUDIT)}:
            raise RefusalError(404, "That audit is gone. Reload the page.", "not_found")
        return ReviewedAudit(store, store.read(AUDIT, key))

    def place_in(key: str, number: str) -> tuple[ReviewedAudit, int]:
        audit = audit_of(key)
        if not (number.isdecimal() and len(number) < 10 and int(number) < len(audit.rows)):
            raise RefusalError(404, "There is no such clip.", "not_found")
        return audit, int(number)

    @router.get("/review")
    def review(request: Request) -> Response:
        key = store.latest().get(AUDIT)
        if not key:
            return page(request, "message.html", title="No audit yet", message=f"{store.remedy(AUDIT)}.")
        audit = audit_of(key)
        query = request.query_params
        given = {name: query.get(name, "") for name in ("status", "reason", "speaker", "decision", "order")}
        filters = _Filters(**given, find=normalize(query.get("find", "").strip()))
        decisions = audit.decisions()
        order = audit.as_read if filters.order == "read" else list(range(len(audit.rows)))
        found = [at for at in order if filters.let_through(audit.rows[at], decisions.get(at))]
        # By a clip's place and not by page number, so that none is skipped as decisions empty a filter.
        ranks = {at: rank for rank, at in enumerate(order)}
        start = ranks.get(int(query["from"][:9]), len(order)) if query.get("from", "").isdecimal() else 0
        before = [at for at in found if ranks[at] < start]
        after = found[len(before) :]

        def address(places: list[int]) -> str:
            kept = {name: value for name, value in asdict(filters).items() if value}
            return "/review?" + urlencode(kept | {"from": places[0]}) if places else ""

        return page(
            request,
            "review.html",
            audit=audit,
            filters=filters,
            decisions=decisions,
            earlier_takes=audit.earlier_takes(),
            shown=after[:CLIPS_A_PAGE],
            skipped=len(before),
            found=len(found),
            previous=address(before[-CLIPS_A_PAGE:]),
            following=address(after[CLIPS_A_PAGE:]),
            reasons=[kind for kind, _ in Counter(k for row in audit.rows for k in row.kinds).most_common()],
            speakers=sorted({row.speaker for row in audit.rows}),
            progress=_progress(audit, decisions),
            command=store.command("audit"),
            file=store.decisions,
        )

    @router.get("/clips/{key}/{number}")
    def clip(key: str, number: str) -> Response:
        audit, at = place_in(key, number)
        try:
            return FileResponse(_decoded(store, audit.rows[at]), media_type="audio/wav")
        except ClipError as error:
            raise RefusalError(404, error, "not_found") from None

    @router.put("/clips/{key}/{number}/decision")
    async def decide(key: str, number: str, request: Request) -> Response:
        wanted = await read_json(request, _Decision)

        def save() -> Response:
            audit, at = place_in(key, number)
            answer: dict[str, object] = {}
            try:
                audit.decide(at, wanted.decision, wanted.correction, wanted.seen)
            except ChangedError as error:
                answer["error"] = {"message": str(error)}
            except UserError as error:
                raise RefusalError(400, error, "invalid_value") from None
            decisions = audit.decisions()
            html = templates.get_template("decision.html").render(
                row=audit.rows[at], review=decisions.get(at), earlier=audit.earlier_takes().get(at)
            )
            answer |= {"html": encodable(html), "progress": _progress(audit, decisions)}
            return JSONResponse(answer, 409 if "error" in answer else 200)

        return await asyncio.to_thread(save)

    return router
