"""The speech server: exported voices under the speech API, with a page to try them."""

import os
from collections.abc import Sequence

from fastapi import FastAPI, Request, Response

from sinhala_assets.errors import UserError, printable
from sinhala_assets.files import log
from sinhala_assets.names import STAND_IN_NOTICE
from sinhala_assets.options import Hardware
from sinhala_assets.records import MANIFEST, read_record
from sinhala_assets.serve.api import MOST_CHARACTERS, Offer, speech_api
from sinhala_assets.serve.server import new_app, page
from sinhala_assets.serve.streaming import SpeechQueue
from sinhala_assets.speech.voice import Voice
from sinhala_assets.speech.voice_folder import VoiceManifest, locate


def name_of(place: str) -> str:
    """A voice's name is its folder's, or its repository's."""
    return os.path.basename(os.path.abspath(place.partition("@")[0] if place.startswith("hf://") else place))


def about(manifest: VoiceManifest) -> str:
    training = manifest.training
    loss = "" if training.loss is None else f", with a validation loss of {training.loss:.4f}"
    made = f"The fine-tune '{training.name}' at update {training.update}{loss}."
    return f"{made} {STAND_IN_NOTICE}" if manifest.stand_in else made


def _load(place: str, hardware: Hardware, queue: SpeechQueue) -> Offer:
    log.info("Loading %s", place)
    voice = Voice.load(folder := locate(place), **vars(hardware))
    # The weights load now, so that a fault shows at the start and the first client does not wait.
    queue.speaker.submit(voice.speak, "මම", steps=1).result()
    return Offer(about(read_record(folder / MANIFEST, VoiceManifest)), lambda: voice)


def voices_app(places: Sequence[str], hardware: Hardware, key: str) -> FastAPI:
    named: dict[str, str] = {}
    for place in places:
        if (first := named.setdefault(printable(name_of(place)), place)) != place:
            raise UserError(place, f"has the same name as {first}", "Rename one of the folders")
    app, queue = new_app(key), SpeechQueue()
    offers = {name: _load(place, hardware, queue) for name, place in named.items()}
    app.include_router(speech_api(lambda: offers, queue))

    @app.get("/")
    def try_it(request: Request) -> Response:
        return page(request, "try.html", most=MOST_CHARACTERS, none="")

    return app
