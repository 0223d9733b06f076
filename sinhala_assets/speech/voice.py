"""A voice: it reads any Sinhala text, has a model say it in parts, and joins them."""

import threading
from collections.abc import Iterator
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from sinhala_assets.audio.encode import encode
from sinhala_assets.audio.io import SAMPLE_RATE
from sinhala_assets.errors import UserError
from sinhala_assets.files import log
from sinhala_assets.install import explaining
from sinhala_assets.names import READY_VOICE
from sinhala_assets.options import Hardware, SpeechOptions
from sinhala_assets.speech.f5 import folder as f5_folder
from sinhala_assets.speech.joins import join
from sinhala_assets.speech.kokoro.files import is_kokoro
from sinhala_assets.speech.kokoro.synthesizer import KokoroSynthesizer
from sinhala_assets.speech.script import CutSentence, Script, write_script
from sinhala_assets.speech.synthesizer import Synthesizer
from sinhala_assets.text.lexicon import Lexicon, read_lexicon
from sinhala_assets.weights.source import Floats


class Speech(NamedTuple):
    samples: Floats
    rate: int


class SpokenSentence(NamedTuple):
    """`text` is as it is written, without markup, and is said from `start` to `end` seconds of the whole.

    `samples` start at `start`, and go on through the pause before the next sentence.
    """

    text: str
    start: float
    end: float
    samples: Floats
    rate: int


class Voice:
    """Get one from `Voice.load`. Its weights are loaded when it first speaks. Threads may share it.

    `about` says whose voice it is.
    """

    def __init__(self, synthesizer: Synthesizer, lexicon: Lexicon, about: str) -> None:
        self.synthesizer = synthesizer
        self.lexicon = lexicon
        self.about = about

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str] = READY_VOICE,
        *,
        speaker: str = "",
        lexicon: str | PathLike[str] | None = None,
        ref_audio: str | PathLike[str] | None = None,
        ref_text: str = "",
        device: str = "auto",
        precision: str = "auto",
        threads: int = 0,
    ) -> Self:
        """Opens an exported voice or the ready voice, from a folder or hf://OWNER/REPO[@REVISION].

        `lexicon` is laid over the voice's own. `speaker` chooses among the ready voice's speakers, and a clip
        with its text takes the place of an exported voice's reference.
        """
        hardware = Hardware(device, precision, threads)
        if bool(ref_audio) != bool(ref_text):
            remedy = "Give `ref_audio` and `ref_text`"
            raise UserError("the reference", "needs both a clip and its text", remedy)
        with explaining():
            if is_kokoro(folder):
                if ref_audio:
                    raise KokoroSynthesizer.refusal("ref_audio")
                voice = cls.ready(str(folder), speaker, Lexicon({}).overlaid(lexicon), hardware)
                # Downloads and verifies them now, so that a fault shows here.
                voice.synthesizer.files()
                return voice
            if speaker:
                raise UserError("`speaker`", f"is not a choice of the voice {folder}", "Leave it out")
            folder = f5_folder.locate(folder)
            manifest = f5_folder.verify(folder)
            # The light install lacks what this imports.
            from sinhala_assets.speech.f5.synthesizer import as_reference_text, exported_synthesizer

            words = read_lexicon(folder / f5_folder.LEXICON).overlaid(lexicon)
            reference = (Path(ref_audio), as_reference_text(ref_text, words)) if ref_audio else None
            return cls(exported_synthesizer(folder, manifest, reference, hardware), words, manifest.about)

    @classmethod
    def ready(cls, place: str, speaker: str, lexicon: Lexicon, hardware: Hardware) -> Self:
        """Returns the ready voice, which needs none of its files until it speaks."""
        synthesizer = KokoroSynthesizer(place, speaker, lexicon, hardware)
        return cls(synthesizer, lexicon, synthesizer.about)

    def speak(
        self,
        text: str,
        *,
        speed: float = 1.0,
        seed: int = 0,
        steps: int | None = None,
        cfg: float | None = None,
        quick_start: bool = False,
        as_written: bool = False,
        cancel: threading.Event | None = None,
    ) -> Speech:
        """Returns mono float32 samples and their rate. The same text and options give the same samples.

        `steps` and `cfg` are an F5 voice's, which has its own defaults. `quick_start` keeps the first parts
        short. Once `cancel` is set, it soon raises concurrent.futures.CancelledError.
        """
        script = self.script(text, SpeechOptions(speed, seed, steps, cfg, quick_start, as_written))
        return Speech(np.concatenate(list(self.perform(script, cancel))), SAMPLE_RATE)

    def stream(
        self,
        text: str,
        *,
        speed: float = 1.0,
        seed: int = 0,
        steps: int | None = None,
        cfg: float | None = None,
        quick_start: bool = False,
        as_written: bool = False,
        cancel: threading.Event | None = None,
    ) -> Iterator[Floats]:
        """Yields the samples of `speak` in pieces. A text that cannot be said is refused at once."""
        script = self.script(text, SpeechOptions(speed, seed, steps, cfg, quick_start, as_written))
        return self.perform(script, cancel)

    def sentences(
        self,
        text: str,
        *,
        speed: float = 1.0,
        seed: int = 0,
        steps: int | None = None,
        cfg: float | None = None,
        quick_start: bool = False,
        as_written: bool = False,
        cancel: threading.Event | None = None,
    ) -> Iterator[SpokenSentence]:
        """Yields the samples of `speak` a sentence at a time, with its written text and its times."""
        script = self.script(text, SpeechOptions(speed, seed, steps, cfg, quick_start, as_written))
        return _with_times(script.sentences, self.perform(script, cancel))

    def encode(
        self,
        text: str,
        format: str = "mp3",
        *,
        speed: float = 1.0,
        seed: int = 0,
        steps: int | None = None,
        cfg: float | None = None,
        quick_start: bool = False,
        as_written: bool = False,
        cancel: threading.Event | None = None,
    ) -> Iterator[bytes]:
        """Yields the speech of `stream` as the bytes of mp3, opus, aac, flac, wav or pcm."""
        script = self.script(text, SpeechOptions(speed, seed, steps, cfg, quick_start, as_written))
        return encode(self.perform(script, cancel), format, is_one_piece=len(script.parts) == 1)

    def parts(
        self,
        text: str,
        *,
        speed: float = 1.0,
        seed: int = 0,
        steps: int | None = None,
        cfg: float | None = None,
        quick_start: bool = False,
        as_written: bool = False,
    ) -> list[str]:
        """Returns the words that it would say, as they would be cut."""
        script = self.script(text, SpeechOptions(speed, seed, steps, cfg, quick_start, as_written))
        return [part.text for part in script.parts]

    def guesses(self, text: str) -> dict[str, str]:
        """Returns the Latin words of a text that are in no lexicon, each with the reading that is guessed."""
        return self.script(text, SpeechOptions(), may_be_empty=True).guesses

    def script(self, text: str, options: SpeechOptions, may_be_empty: bool = False) -> Script:
        """Reads a text without speaking it, for `perform`."""
        self.synthesizer.check(options)
        script = write_script(text, self.lexicon, self.synthesizer, options)
        if not (script.sentences or may_be_empty):
            raise UserError("the text", "is empty, or has no words", "Give the words in Sinhala script")
        return script

    def perform(self, script: Script, cancel: threading.Event | None = None) -> Iterator[Floats]:
        """Yields one piece for each part of a script."""
        parts = script.parts
        with explaining():
            waves = self.synthesizer.synthesize(parts, script.options, cancel)
            pieces = join(waves, [part.pause for part in parts], self.synthesizer.cross_fade)
            for number in range(len(parts)):
                if len(parts) > 1:
                    log.info("Speaking part %d of %d", number + 1, len(parts))
                yield next(pieces)


def _with_times(cut: list[CutSentence], pieces: Iterator[Floats]) -> Iterator[SpokenSentence]:
    pauses = [*(sentence.parts[0].pause for sentence in cut[1:]), 0]
    done = 0
    for sentence, pause in zip(cut, pauses, strict=True):
        samples = np.concatenate([*islice(pieces, len(sentence.parts))])
        start = done / SAMPLE_RATE
        done += len(samples)
        yield SpokenSentence(sentence.written, start, done / SAMPLE_RATE - pause, samples, SAMPLE_RATE)
