"""OpenAI's speech protocol, over any set of voices."""

import asyncio
import threading
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, BeforeValidator

from sinhala_assets.audio.encode import FORMATS
from sinhala_assets.audio.io import SAMPLE_RATE
from sinhala_assets.errors import UserError, first_few, printable
from sinhala_assets.options import SpeechOptions
from sinhala_assets.serve.refusals import RefusalError, read_json
from sinhala_assets.serve.streaming import Reply, SpeechQueue, SpeechResponse
from sinhala_assets.speech.script import Script
from sinhala_assets.speech.voice import Voice

# OpenAI's own limit.
MOST_CHARACTERS = 4096
# Many clients can send no other name.
_OPENAI_VOICES = {
    "alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage", "shimmer",
    "verse",
}  # fmt: skip
# The answer to a text with no words. An error would end a chat app's whole reply.
SILENCE = np.zeros(SAMPLE_RATE // 4, np.float32)


class Offer(NamedTuple):
    """A voice that can be asked for. `about` is for the person who chooses."""

    about: str
    load: Callable[[], Voice]


def _name_of(voice: Any) -> Any:
    return voice.get("id", voice) if isinstance(voice, dict) else voice


class _SpeechRequest(BaseModel):
    """Other fields, such as `model` and `instructions`, are ignored."""

    input: str
    voice: Annotated[str | None, BeforeValidator(_name_of)] = None
    response_format: Literal[tuple(FORMATS)] | None = None  # type: ignore[valid-type]
    speed: float | None = None
    stream_format: Literal["audio", "sse"] | None = None


def _voice_for(name: str | None, offers: dict[str, Offer]) -> Voice:
    if name in offers:
        return offers[name].load()
    if not name or name.lower() in _OPENAI_VOICES:
        return next(iter(offers.values())).load()
    cause = f"`voice` is '{printable(name, 60)}', which is no voice here"
    message = f"{cause}. Give one of {first_few([*offers], 20)}."
    raise RefusalError(400, message, "invalid_value", "voice")


def _script_for(wanted: _SpeechRequest, voice: Voice, quick_start: bool = False) -> Script:
    if len(wanted.input) > MOST_CHARACTERS:
        size = f"`input` has {len(wanted.input):,} characters"
        over = f"{size}, and the limit is {MOST_CHARACTERS:,}. Divide it."
        raise RefusalError(400, over, "string_above_max_length", "input")
    try:
        options = SpeechOptions(1 if wanted.speed is None else wanted.speed, quick_start=quick_start)
        return voice.script(wanted.input, options, may_be_empty=True)
    except UserError as error:
        param = "speed" if error.subject == "`speed`" else "input"
        raise RefusalError(400, error, "invalid_value", param) from None


def _reply_to(wanted: _SpeechRequest, offers: dict[str, Offer], cancel: threading.Event) -> Reply:
    voice = _voice_for(wanted.voice, offers)
    name = wanted.response_format or "mp3"
    script = _script_for(wanted, voice)
    # A short first part gains nothing in a file that is sent whole.
    is_whole = name == "flac" or (name == "wav" and len(script.parts) <= 1)
    if not is_whole and voice.synthesizer.opening:
        script = _script_for(wanted, voice, quick_start=True)
    # A file that cannot be had is named to the client, which a failure while speaking is not.
    voice.synthesizer.files()
    pieces = voice.perform(script, cancel) if script.parts else iter([SILENCE])
    as_events = wanted.stream_format == "sse"
    return Reply(pieces, max(1, len(script.parts)), name, as_events, len(script.left_out))


def speech_api(offers: Callable[[], dict[str, Offer]], queue: SpeechQueue) -> APIRouter:
    """Builds the routes of the API. The first of the `offers` is the default voice."""
    router = APIRouter()

    @router.post("/v1/audio/speech")
    async def speech(request: Request) -> Response:
        wanted = await read_json(request, _SpeechRequest)
        return SpeechResponse(queue, lambda cancel: _reply_to(wanted, offers(), cancel))

    @router.post("/v1/audio/reading")
    async def reading(request: Request) -> dict[str, object]:
        wanted = await read_json(request, _SpeechRequest)
        with queue.place():
            script = await asyncio.to_thread(lambda: _script_for(wanted, _voice_for(wanted.voice, offers())))
        parts = [part.text for part in script.parts]
        return {"parts": parts, "guesses": script.guesses, "left_out": "".join(script.left_out)}

    @router.get("/v1/audio/voices")
    def voices() -> dict[str, object]:
        about = {name: offer.about for name, offer in offers().items()}
        return {"voices": [{"id": name, "name": name} for name in about], "about": about}

    @router.get("/v1/audio/models")
    def audio_models() -> dict[str, object]:
        return {"models": [{"id": name, "name": name} for name in offers()]}

    @router.get("/v1/models")
    def models() -> dict[str, object]:
        about = {"object": "model", "created": 0, "owned_by": "sinhala-assets"}
        listed = [{"id": name, **about} for name in offers()]
        return {"object": "list", "data": listed}

    @router.get("/health")
    async def health() -> dict[str, object]:
        return {"status": "ok", "requests": queue.size}

    return router
