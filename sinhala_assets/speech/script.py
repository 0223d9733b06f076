"""Turns a written text into what a model is to say: its words, cut into parts."""

import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from sinhala_assets.errors import UserError, first_few, printable
from sinhala_assets.files import log
from sinhala_assets.options import SpeechOptions
from sinhala_assets.speech.synthesizer import Synthesizer
from sinhala_assets.text.legacy import legacy_text_in
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import Part, cut_into_parts, next_opening
from sinhala_assets.text.structure import sentences_of
from sinhala_assets.text.tokens import LATIN, show_tokens
from sinhala_assets.text.verbalize import LEGACY_REMEDY, Reader

# What a WAV file can hold.
_MOST_HOURS = 24


class CutSentence(NamedTuple):
    written: str
    parts: list[Part]


@dataclass(frozen=True)
class Script:
    """`guesses` are the readings of Latin words in no lexicon, and `left_out` the characters not said."""

    sentences: list[CutSentence]
    options: SpeechOptions
    guesses: dict[str, str]
    left_out: list[str]

    @property
    def parts(self) -> list[Part]:
        """The parts of all its sentences, in order."""
        return [part for sentence in self.sentences for part in sentence.parts]


def write_script(text: str, lexicon: Lexicon, synthesizer: Synthesizer, options: SpeechOptions) -> Script:
    """Reads a text aloud and cuts it into parts. It refuses one in a legacy font, or one too long."""
    text = normalize(text.encode(errors="replace").decode())
    reader = Reader(lexicon)
    as_written = options.as_written
    sentences = list(sentences_of(text if as_written else reader.with_name(text), lexicon))
    spoken = [sentence.text if as_written else reader.read_sentence(sentence.text) for sentence in sentences]
    if legacy := next(filter(None, map(legacy_text_in, spoken) if as_written else reader.legacy), ""):
        cause = f"looks like a legacy FM font, not Unicode: {printable(legacy, 40)}"
        raise UserError("the text", cause, LEGACY_REMEDY)
    reader.report("The text")
    unknown = _unknown_in(" ".join(spoken), synthesizer, as_written)
    spaces = dict.fromkeys(map(ord, unknown), " ")

    most = synthesizer.longest_part(options.speed)
    opening = synthesizer.opening if options.quick_start else 0
    cut: list[CutSentence] = []
    seconds = 0.0
    for sentence, said in zip(sentences, spoken, strict=True):
        words = said.translate(spaces)
        if any(map(str.isalnum, words)):
            parts = cut_into_parts(words, sentence.pause if cut else 0, most, opening)
            cut.append(CutSentence(sentence.text, parts))
            opening = opening and next_opening(opening, words)
            seconds += sum(part.pause + synthesizer.seconds_for(part.text, options.speed) for part in parts)
    if seconds > _MOST_HOURS * 3600:
        raise UserError("the text", f"is over the limit of {_MOST_HOURS} hours of speech", "Divide it")

    # An emoji between two sentences is in neither of them.
    between = set(reader.with_name(text)).difference(*(sentence.text for sentence in sentences))
    unsaid = {*unknown, *reader.left_out, *(c for c in between if unicodedata.category(c) == "So")}
    left_out = [c for c in text if c in unsaid or not (cut or c.isspace())]
    return Script(cut, options, reader.guesses, left_out)


def _unknown_in(spoken: str, synthesizer: Synthesizer, as_written: bool) -> list[str]:
    """Finds the characters that the model cannot say, and warns of them."""
    unread = re.findall(rf"\d+|[{LATIN}]+", spoken)
    if as_written and unread:
        log.warning("The text has digits or Latin words (%s), which a voice cannot say.", first_few(unread))
    unknown = sorted(c for c in set(spoken) if not synthesizer.can_say(c))
    if unknown:
        log.warning("The text has unknown characters, which are left out: %s", show_tokens(unknown))
    return unknown
