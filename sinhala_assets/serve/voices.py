"""The speech server: voices under the speech API, with a page to try them."""

import os

from fastapi import FastAPI, Request, Response

from sinhala_assets.audio.encode import encode
from sinhala_assets.errors import printable
from sinhala_assets.serve.api import MOST_CHARACTERS, SILENCE, Offer, speech_api
from sinhala_assets.serve.guard import Access
from sinhala_assets.serve.server import new_app, page
from sinhala_assets.serve.streaming import SpeechQueue
from sinhala_assets.speech.kokoro.synthesizer import KokoroSynthesizer
from sinhala_assets.speech.voice import Voice
from sinhala_assets.text.verbalize import spoken_form


def name_of(place: str) -> str:
    """Names an exported voice after its folder or its repository."""
    return os.path.basename(os.path.abspath(place.partition("@")[0] if place.startswith("hf://") else place))


def by_name(place: str, voice: Voice) -> dict[str, Voice]:
    """Names a voice. The ready voice is one for each of its speakers, its own first."""
    if not isinstance(voice.synthesizer, KokoroSynthesizer):
        return {printable(name_of(place)): voice}
    speakers = [voice.synthesizer, *voice.synthesizer.other_speakers()]
    return {speaker.speaker: Voice(speaker, voice.lexicon, speaker.about) for speaker in speakers}


def _warm_offer(voice: Voice, queue: SpeechQueue) -> Offer:
    # In the thread that will speak, so that a fault shows at the start and the first client does not wait.
    queue.speaker.submit(voice.synthesizer.warm_up).result()
    return Offer(voice.about, lambda: voice)


def voices_app(voices: dict[str, Voice], access: Access) -> FastAPI:
    """Warms the voices, and builds their app. The first is the default."""
    app = new_app(access)
    queue = SpeechQueue()
    offers = {name: _warm_offer(voice, queue) for name, voice in voices.items()}
    # The reader's tables and the encoder are loaded on first use too.
    spoken_form("Google Amali xkcd 2")
    b"".join(encode([SILENCE], "mp3"))
    app.include_router(speech_api(lambda: offers, queue))

    @app.get("/")
    def try_it(request: Request) -> Response:
        return page(request, "try.html", most=MOST_CHARACTERS, chosen="")

    return app
