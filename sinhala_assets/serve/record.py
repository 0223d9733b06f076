"""The recording page: one sentence at a time, with each take judged at once."""

import asyncio
from collections import Counter
from pathlib import Path

import numpy as np
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse

from sinhala_assets.record.folder import RecordingFolder
from sinhala_assets.record.prompts import Prompt
from sinhala_assets.serve.api import Offer, speech_api
from sinhala_assets.serve.guard import Access
from sinhala_assets.serve.refusals import RefusalError, read_body
from sinhala_assets.serve.server import new_app, page
from sinhala_assets.serve.streaming import SpeechQueue
from sinhala_assets.speech.voice import Voice
from sinhala_assets.text.tokens import on_a_circle
from sinhala_assets.transcripts.survey import absent_and_rare
from sinhala_assets.verdicts import Reason

_RATES = range(8000, 192_001)
# Over half a minute at the highest rate.
_MOST_BYTES = 32 << 20
_NO_SPEECH = "No speech was heard. Check that the right microphone is chosen, and is not muted."
_REMEDIES = {
    Reason.CLIPPED: "It is too loud. Turn the microphone's level down, or sit further from it.",
    Reason.QUIET: "It is too quiet. Turn the microphone's level up, or sit nearer to it.",
    Reason.NOISY: "It is noisy. Turn off fans, close the window, or sit nearer to the microphone.",
    Reason.CUT_OFF: "It is cut off. Start before you speak, and stop after the last word.",
    Reason.NARROW_BAND: "It sounds like a telephone. Use a wired microphone, and not a Bluetooth one.",
    Reason.WRONG_LENGTH: "A take must be from 0.3 to 30 seconds long.",
    Reason.SILENT: _NO_SPEECH,
    Reason.ONLY_NOISE: _NO_SPEECH,
}


def recording_app(
    folder: RecordingFolder, prompts: list[Prompt], voice: Voice, command: str, is_model_written: bool
) -> FastAPI:
    """Builds the page's app. `voice` reads a sentence on request, and `command` is the next step."""
    app = new_app(Access())
    app.include_router(speech_api(lambda: {"ready": Offer(voice.about, lambda: voice)}, SpeechQueue()))
    by_id = {prompt.id: prompt for prompt in prompts}
    # The latest take of each sentence, even one that is not used.
    played: dict[str, Path] = {}

    def prompt_of(name: str) -> Prompt:
        if name not in by_id:
            raise RefusalError(404, "There is no such sentence. Reload the page.", "not_found")
        return by_id[name]

    def progress() -> dict[str, object]:
        texts = [text for name, text in folder.texts().items() if name in folder.seconds]
        absent, _ = absent_and_rare(Counter("".join(texts)))
        return {
            "recorded": list(folder.seconds),
            "minutes": sum(folder.seconds.values()) / 60,
            "absent": " ".join(map(on_a_circle, absent)),
        }

    @app.get("/")
    def home(request: Request) -> Response:
        return page(request, "record.html", folder=folder, command=command, is_model_written=is_model_written)

    @app.get("/sentences")
    def sentences() -> dict[str, object]:
        return {"sentences": [prompt._asdict() for prompt in prompts], **progress()}

    @app.get("/takes/{name}")
    def take(name: str) -> Response:
        path = played.get(name) or folder.clip(prompt_of(name).id)
        if not path.exists():
            raise RefusalError(404, "That sentence has not been recorded.", "not_found")
        return FileResponse(path, media_type="audio/wav")

    @app.put("/takes/{name}")
    async def add_take(name: str, request: Request) -> dict[str, object]:
        body = await read_body(request, _MOST_BYTES)
        rate = request.query_params.get("rate", "")[:9]
        if not rate.isdecimal() or int(rate) not in _RATES or len(body) % 4:
            raise RefusalError(400, "A take is float32 samples, with their `rate`.", "invalid_value")
        samples = np.nan_to_num(np.frombuffer(body, "<f4"))
        row = await asyncio.to_thread(folder.add, prompt_of(name), samples, int(rate))
        played[name] = Path(row.audio)
        faults = [{"advice": _REMEDIES.get(one.reason, ""), "measure": str(one)} for one in row.findings]
        return {"status": row.status, "faults": faults, **progress()}

    return app
