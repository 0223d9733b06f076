"""A voice: a model, a vocoder, a reference clip and a lexicon, which together speak any Sinhala text."""

import re
import threading
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from sinhala_assets.audio import SAMPLE_RATE
from sinhala_assets.audio.encode import encode
from sinhala_assets.errors import UserError, explained, printable, some
from sinhala_assets.files import log
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.names import STAND_IN_NOTICE, WEIGHTS
from sinhala_assets.options import Hardware, SamplingOptions
from sinhala_assets.speech import voice_folder
from sinhala_assets.speech.reference import read_reference
from sinhala_assets.speech.sampler import (
    ModelFiles,
    Sampler,
    join,
    most_letters,
    read_model_files,
    seconds_for,
)
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.legacy import legacy_text_in
from sinhala_assets.text.lexicon import Lexicon, read_lexicon
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import Part, cut_into_parts
from sinhala_assets.text.structure import sentences_of
from sinhala_assets.text.tokens import LATIN, has_sinhala, looked_up, spell
from sinhala_assets.text.verbalize import LEGACY_REMEDY, Reader, expand
from sinhala_assets.weights.source import Floats

# What a WAV file can hold.
_MOST_HOURS = 24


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


class _CutSentence(NamedTuple):
    written: str
    parts: list[Part]


def _repaired(text: str) -> str:
    return normalize(text.encode(errors="replace").decode())


def as_reference_text(text: str, lexicon: Lexicon | None = None) -> str:
    """Turns a reference's text into its spoken form. Text in another script is left as it is."""
    text = " ".join(_repaired(text).split())
    return expand(text, lexicon) if has_sinhala(text) else text


class Voice:
    """Get one from `Voice.load`. Its weights are loaded when it first speaks. Threads may share it.

    `steps` is the number of sampling steps that it takes unless it is told another.
    """

    def __init__(
        self,
        files: ModelFiles,
        vocoder: Vocoder,
        clip: Path,
        clip_text: str,
        lexicon: Lexicon,
        hardware: Hardware,
        steps: int = SamplingOptions.steps,
    ) -> None:
        self._files, self._vocoder, self._lexicon, self._hardware = files, vocoder, lexicon, hardware
        self.steps, self._loading = steps, threading.Lock()
        self._reference = read_reference(clip, as_reference_text(clip_text))
        self._unknown_in(self._reference.text, "The reference's text")

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        *,
        lexicon: str | PathLike[str] | None = None,
        ref_audio: str | PathLike[str] | None = None,
        ref_text: str = "",
        device: str = "auto",
        precision: str = "auto",
    ) -> Self:
        """From a folder that `export` wrote, or hf://OWNER/REPO[@REVISION]. `lexicon` is laid over the
        voice's own, and a clip with its text takes the place of the voice's reference."""
        hardware = Hardware(device, precision)
        if bool(ref_audio) != bool(ref_text):
            raise UserError(
                "the reference", "needs both a clip and its text", "Give `ref_audio` and `ref_text`"
            )
        try:
            folder = voice_folder.locate(folder)
            if (manifest := voice_folder.verify(folder)).stand_in:
                log.warning(STAND_IN_NOTICE)
            readings = read_lexicon(folder / voice_folder.LEXICON).readings
            readings |= read_lexicon(Path(lexicon)).readings if lexicon else {}
            clip = Path(ref_audio or folder / voice_folder.CLIP)
            said = as_reference_text(ref_text, words := Lexicon(readings))
            if not ref_text:
                said = " ".join(line for _, line in read_lines(folder / voice_folder.CLIP_TEXT))
            vocoder = Vocoder(folder / voice_folder.VOCODER)
            files = read_model_files(folder, folder / WEIGHTS, manifest.files[WEIGHTS])
            return cls(files, vocoder, clip, said, words, hardware, manifest.steps)
        except OSError as error:
            raise explained(error) from None

    def speak(self, text: str, **options: Any) -> Speech:
        """Returns mono float32 samples and their rate. It takes the options of `stream`."""
        return Speech(np.concatenate(list(self.stream(text, **options))), SAMPLE_RATE)

    def stream(
        self, text: str, *, as_written: bool = False, cancel: threading.Event | None = None, **options: Any
    ) -> Iterator[Floats]:
        """Yields the samples in pieces. The options are `speed`, `cfg`, `steps` and `seed`.

        The same text and options give the same samples. A text that cannot be said is refused at once.
        Once `cancel` is set, the next sampling step raises concurrent.futures.CancelledError.
        """
        sampling = SamplingOptions(**{"steps": self.steps} | options)
        return self._sample(self._cut(text, sampling, as_written), sampling, cancel)

    def sentences(
        self, text: str, *, as_written: bool = False, cancel: threading.Event | None = None, **options: Any
    ) -> Iterator[SpokenSentence]:
        """As `stream`, but yields each sentence with its written text and its times."""
        sampling = SamplingOptions(**{"steps": self.steps} | options)
        cut = self._cut(text, sampling, as_written)
        return _with_times(cut, self._sample(cut, sampling, cancel))

    def encode(self, text: str, format: str = "mp3", **options: Any) -> Iterator[bytes]:
        """As `stream`, but yields the bytes of mp3, opus, aac, flac, wav or pcm."""
        return encode(self.stream(text, **options), format)

    def parts(self, text: str, *, as_written: bool = False, **options: Any) -> list[str]:
        """Returns the words that it would say, as they would be cut."""
        sentences = self._cut(text, SamplingOptions(**options), as_written)
        return [part.text for sentence in sentences for part in sentence.parts]

    def guesses(self, text: str) -> dict[str, str]:
        """Returns the Latin words of a text that are in no lexicon, each with the reading that is guessed."""
        reader = Reader(self._lexicon)
        for sentence in sentences_of(_repaired(text), self._lexicon):
            reader.read_sentence(sentence.text)
        return reader.guesses

    def _cut(self, text: str, options: SamplingOptions, as_written: bool) -> list[_CutSentence]:
        reader, most = Reader(self._lexicon), most_letters(self._reference, options.speed)
        sentences = list(sentences_of(_repaired(text), self._lexicon))
        spoken = [
            sentence.text if as_written else reader.read_sentence(sentence.text) for sentence in sentences
        ]
        if legacy := next(filter(None, map(legacy_text_in, spoken) if as_written else reader.legacy), ""):
            raise UserError(
                "the text",
                f"looks like a legacy FM font, not Unicode: {printable(legacy, 40)}",
                LEGACY_REMEDY,
            )
        reader.report("The text")
        if as_written and (unread := re.findall(rf"\d+|[{LATIN}]+", " ".join(spoken))):
            log.warning("The text has digits or Latin words (%s), which are spoken as noise.", some(unread))
        spaces = dict.fromkeys(map(ord, self._unknown_in(" ".join(spoken), "The text")), " ")
        cut: list[_CutSentence] = []
        for sentence, words in zip(sentences, spoken, strict=True):
            if any(map(str.isalnum, words := words.translate(spaces))):
                pause = sentence.pause if cut else 0
                cut.append(_CutSentence(sentence.text, [*cut_into_parts(words, pause, most)]))
        if not (parts := [part for sentence in cut for part in sentence.parts]):
            raise UserError("the text", "is empty, or has no words", "Give the words in Sinhala script")
        seconds = sum(pause + seconds_for(words, self._reference, options.speed) for words, pause in parts)
        if seconds > _MOST_HOURS * 3600:
            raise UserError("the text", f"is over the limit of {_MOST_HOURS} hours of speech", "Divide it")
        return cut

    def _unknown_in(self, text: str, subject: str) -> list[str]:
        """Finds the characters that the voice has no token for, and warns of them."""
        tokens = set(self._files.tokens)
        unknown = sorted(c for c in set(text) if not c.isspace() and not tokens.issuperset(looked_up(c)))
        if unknown:
            log.warning(
                "%s has unknown characters, which are left out: %s", subject, some([*map(spell, unknown)], 10)
            )
        return unknown

    def _sample(
        self, cut: list[_CutSentence], options: SamplingOptions, cancel: threading.Event | None
    ) -> Iterator[Floats]:
        """Yields one piece for each part."""
        parts = [part for sentence in cut for part in sentence.parts]
        with self._loading:
            sampler = self._sampler
        waves = sampler.sample(((sampler.prompt, part.text) for part in parts), options, cancel)
        pieces = join(waves, [part.pause for part in parts])
        for number in range(len(parts)):
            if len(parts) > 1:
                log.info("Speaking part %d of %d", number + 1, len(parts))
            yield next(pieces)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self._files, self._vocoder, self._reference, self._hardware)


def _with_times(cut: list[_CutSentence], pieces: Iterator[Floats]) -> Iterator[SpokenSentence]:
    done, pauses = 0, [*(sentence.parts[0].pause for sentence in cut[1:]), 0]
    for sentence, pause in zip(cut, pauses, strict=True):
        samples = np.concatenate([*islice(pieces, len(sentence.parts))])
        start, done = done / SAMPLE_RATE, done + len(samples)
        yield SpokenSentence(sentence.written, start, done / SAMPLE_RATE - pause, samples, SAMPLE_RATE)
