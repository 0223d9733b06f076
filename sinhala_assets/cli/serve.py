"""`serve`: voices, for apps to call."""

import os
from argparse import Namespace

from sinhala_assets.cli.progress import heartbeat
from sinhala_assets.cli.voices import default_voice
from sinhala_assets.errors import UserError, first_few
from sinhala_assets.files import log
from sinhala_assets.names import API_KEY_VARIABLE
from sinhala_assets.options import Hardware, SpeechOptions
from sinhala_assets.serve.guard import Access, as_origin, is_loopback
from sinhala_assets.serve.server import address_of, listen, run
from sinhala_assets.serve.voices import by_name, voices_app
from sinhala_assets.speech.kokoro.files import is_kokoro
from sinhala_assets.speech.kokoro.synthesizer import KokoroSynthesizer
from sinhala_assets.speech.voice import Voice


def main(arguments: Namespace) -> int:
    """Loads and warms the voices, and serves them until it is stopped."""
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not (key or is_loopback(arguments.host)):
        cause = "is beyond loopback, where anyone could use the voice"
        raise UserError("`host`", cause, f"Set {API_KEY_VARIABLE} to a secret that clients must send")
    if not (key.isascii() and key.isprintable()):
        raise UserError(API_KEY_VARIABLE, "has characters that a header cannot carry", "Use ASCII")
    access = Access(key, [*map(as_origin, arguments.allow_origin or ())], from_containers=True)
    with listen(arguments.host, arguments.port) as listener:
        with heartbeat():
            voices = _open_voices(arguments)
            if arguments.steps:
                _set_steps(list(voices.values()), arguments.steps)
            app = voices_app(voices, access)
        address = address_of(listener)
        print(next(iter(voices.values())).about)
        where = f"at {address}/v1, with a page at {address}"
        print(f"Serving {first_few([*voices], 20)} {where}. Ctrl-C stops it.", flush=True)
        run(app, [listener], log_requests=True)
    return 0


def _open_voices(arguments: Namespace) -> dict[str, Voice]:
    hardware = Hardware(arguments.device, arguments.precision, arguments.threads)
    if not arguments.voice:
        return by_name("default", default_voice(arguments, hardware))
    places = list(dict.fromkeys(arguments.voice))
    has_ready_voice = any(map(is_kokoro, places))
    voices: dict[str, Voice] = {}
    for place in places:
        log.info("Loading %s", place)
        # Beside the ready voice, the speaker is that voice's.
        speaker = "" if has_ready_voice and not is_kokoro(place) else arguments.speaker or ""
        voice = Voice.load(place, speaker=speaker, lexicon=arguments.lexicon, **vars(hardware))
        named = by_name(place, voice)
        if named.keys() & voices.keys():
            raise UserError(place, "has the same name as another voice", "Rename one of the folders")
        voices |= named
    return voices


def _set_steps(voices: list[Voice], steps: int) -> None:
    own = [voice.synthesizer for voice in voices if hasattr(voice.synthesizer, "steps")]
    if not own:
        raise KokoroSynthesizer.refusal("steps")
    for synthesizer in own:
        synthesizer.steps = SpeechOptions(steps=steps).steps
