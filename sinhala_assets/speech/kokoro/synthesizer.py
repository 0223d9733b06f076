"""The ready voice behind `Voice`."""

import threading
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sinhala_assets.audio.activity import FRAME_SECONDS, frame_levels
from sinhala_assets.audio.io import SAMPLE_RATE
from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.options import Hardware, SpeechOptions
from sinhala_assets.speech.kokoro.files import find_model, find_style, read_style
from sinhala_assets.speech.kokoro.model import shared_model
from sinhala_assets.speech.kokoro.symbols import IDS, symbols_of
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.parts import Part, cut_into_parts, letter_count
from sinhala_assets.text.tokens import WORD
from sinhala_assets.weights.source import Floats

# Those that were measured, with the default first.
SPEAKERS = {"hf_alpha": "woman", "hf_beta": "woman", "hm_omega": "man", "hm_psi": "man"}
_LETTERS_A_SECOND = 12
# Memory grows with a part's length. The model itself would take 510 symbols.
_MOST_LETTERS = 160
_MOST_SYMBOLS = 240
# Below this, in dB of full scale, is the silence that the model puts around a part.
_SILENT_DB = -55
# Seconds of that silence that are kept, at any end and at the end of a clause.
_MARGIN = 0.04
_AFTER_CLAUSE = 0.2
_PEAK = 0.99


def about_speaker(speaker: str) -> str:
    """Says whose voice a style is."""
    whose = f"a Hindi-speaking {SPEAKERS[speaker]}'s" if speaker in SPEAKERS else "an untested"
    return f"The ready voice {speaker}: Kokoro-82M, reading Sinhala phonemes in {whose} voice."


class KokoroSynthesizer:
    """`place` is a folder or a Hub address. With no `speaker`, it is the first of SPEAKERS."""

    cross_fade = 0.02
    opening = 18

    def __init__(self, place: str, speaker: str, lexicon: Lexicon, hardware: Hardware) -> None:
        if hardware.device not in ("auto", "cpu"):
            raise self.refusal("device")
        if hardware.precision not in ("auto", "fp32"):
            raise self.refusal("precision")
        self.speaker = speaker or next(iter(SPEAKERS))
        self.about = about_speaker(self.speaker)
        self._place = place
        self._lexicon = lexicon
        self._hardware = hardware
        self._loading = threading.Lock()
        self._files: list[Path] = []

    @staticmethod
    def refusal(option: str) -> UserError:
        """Returns the error for an option that only an F5 model has."""
        cause = "is for a fine-tuned F5 voice, and the ready voice has no such choice"
        return UserError(f"`{option}`", cause, "Leave it out")

    def files(self) -> list[Path]:
        """Lists the model and the style. The first call downloads and verifies them, the small one first."""
        with self._loading:
            if not self._files:
                style = find_style(self._place, self.speaker)
                self._files = [find_model(self._place), style]
            return self._files

    def other_speakers(self) -> list["KokoroSynthesizer"]:
        """Returns it with each other tested speaker whose style can be had."""
        model = self.files()[0]
        others = []
        for speaker in SPEAKERS:
            if speaker != self.speaker:
                other = KokoroSynthesizer(self._place, speaker, self._lexicon, self._hardware)
                try:
                    other._files = [model, find_style(self._place, speaker)]
                    others.append(other)
                except UserError as error:
                    log.info("The speaker %s is left out. %s: %s.", speaker, error.subject, error.cause)
        return others

    def warm_up(self) -> None:
        """Loads the model, and speaks one word."""
        list(self.synthesize([Part("මම", 0)], SpeechOptions(), None))

    def check(self, options: SpeechOptions) -> None:
        """Refuses the options of an F5 voice."""
        for option in ("cfg", "steps"):
            if getattr(options, option) is not None:
                raise self.refusal(option)
        if options.seed:
            log.warning("The seed changes nothing, since the ready voice draws no random numbers.")

    def can_say(self, character: str) -> bool:
        """Says whether a character is Sinhala, or is no letter or digit at all."""
        return bool(WORD.match(character)) or unicodedata.category(character)[0] not in "LMN"

    def longest_part(self, speed: float) -> int:
        """Returns the most letters in a part. Slow speech gets fewer, to bound the memory."""
        return int(_MOST_LETTERS * min(1, speed))

    def seconds_for(self, text: str, speed: float) -> float:
        """Estimates a part's length at the model's usual pace."""
        return letter_count(text) / _LETTERS_A_SECOND / speed

    def synthesize(
        self, parts: Sequence[Part], options: SpeechOptions, cancel: threading.Event | None
    ) -> Iterator[Floats]:
        """Speaks each part's phonemes, and trims the silence around them."""
        model_file, style_file = self.files()
        model = shared_model(model_file, self._hardware.threads)
        style = read_style(style_file)
        for number, part in enumerate(parts):
            goes_on = number + 1 < len(parts) and not parts[number + 1].pause
            ends_a_clause = goes_on and not WORD.match(part.text[-1])
            after = _AFTER_CLAUSE / options.speed if ends_a_clause else _MARGIN
            waves = [
                _trimmed(model.speak(ids, style, options.speed, cancel), after)
                for ids in self._ids_of(part.text, goes_on)
            ]
            yield np.concatenate(waves) if waves else np.zeros(int(after * SAMPLE_RATE), np.float32)

    def _ids_of(self, text: str, goes_on: bool) -> list[list[int]]:
        """There are several pieces only where a few letters stand for very many phonemes."""
        symbols = symbols_of(text, self._lexicon)
        if not symbols:
            return []
        # Without a last mark, the model breaks off.
        if symbols[-1].isalpha():
            symbols += "," if goes_on else "."
        return [[IDS[symbol] for symbol in piece.text] for piece in cut_into_parts(symbols, 0, _MOST_SYMBOLS)]


def _trimmed(samples: Floats, after: float) -> Floats:
    """Cuts off the silence but for a margin, and `after` seconds at the end. A peak over 1 is lowered."""
    sounding = np.flatnonzero(frame_levels(samples, SAMPLE_RATE) > _SILENT_DB)
    if len(sounding):
        start = max(0, sounding[0] * FRAME_SECONDS - _MARGIN)
        end = (sounding[-1] + 1) * FRAME_SECONDS + after
        samples = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    return samples * (_PEAK / max(_PEAK, float(np.abs(samples).max())))
