"""OpenAI's speech protocol, over any set of voices."""

import asyncio
import threading
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, BeforeValidator

from sinhala_assets.audio.encode import FORMATS
from sinhala_assets.errors import UserError, printable, some
from sinhala_assets.options import SamplingOptions
from sinhala_assets.serve.refusals import RefusalError, read_json
from sinhala_assets.serve.streaming import SpeechQueue, SpeechResponse
from sinhala_assets.speech.voice import Voice

# OpenAI's own limit.
MOST_CHARACTERS = 4096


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
    stream_format: Literal["audio"] | None = None


def _check(wanted: _SpeechRequest, offers: dict[str, Offer]) -> tuple[Voice, float, list[str]]:
    """Returns the voice, the speed, and the parts that would be said."""
    if len(wanted.input) > MOST_CHARACTERS:
        over = (
            f"`input` has {len(wanted.input):,} characters, and the limit is {MOST_CHARACTERS:,}. Divide it."
        )
        raise RefusalError(400, over, "string_above_max_length", "input")
    try:
        speed = SamplingOptions(SamplingOptions.speed if wanted.speed is None else wanted.speed).speed
    except UserError as error:
        raise RefusalError(400, error, "invalid_value", "speed") from None
    name = next(iter(offers)) if wanted.voice is None and len(offers) == 1 else wanted.voice
    if name not in offers:
        wrong = "is missing" if name is None else f"is '{printable(name, 60)}', which is no voice here"
        raise RefusalError(
            400, f"`voice` {wrong}. Give one of {some([*offers], 20)}.", "invalid_value", "voice"
        )
    voice = offers[name].load()
    try:
        return voice, speed, voice.parts(wanted.input, speed=speed)
    except UserError as error:
        raise RefusalError(400, error, "invalid_value", "input") from None


def speech_api(offers: Callable[[], dict[str, Offer]], queue: SpeechQueue) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/audio/speech")
    async def speech(request: Request) -> Response:
        wanted, cancel = await read_json(request, _SpeechRequest), threading.Event()

        def prepare() -> Response:
            voice, speed, parts = _check(wanted, offers())
            pieces = voice.stream(wanted.input, speed=speed, cancel=cancel)
            return SpeechResponse(queue, pieces, len(parts), cancel, wanted.response_format or "mp3")

        return await asyncio.to_thread(prepare)

    @router.post("/v1/audio/reading")
    async def reading(request: Request) -> dict[str, object]:
        wanted = await read_json(request, _SpeechRequest)

        def read() -> dict[str, object]:
            voice, _, parts = _check(wanted, offers())
            return {"parts": parts, "guesses": voice.guesses(wanted.input)}

        return await asyncio.to_thread(read)

    @router.get("/v1/audio/voices")
    def voices() -> dict[str, object]:
        about = {name: offer.about for name, offer in offers().items()}
        return {"voices": [*about], "about": about}

    @router.get("/v1/models")
    def models() -> dict[str, object]:
        listed = [
            {"id": name, "object": "model", "created": 0, "owned_by": "sinhala-assets"} for name in offers()
        ]
        return {"object": "list", "data": listed}

    @router.get("/health")
    async def health() -> dict[str, object]:
        return {"status": "ok", "requests": queue.size}

    return router
