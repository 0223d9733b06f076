"""Reads the script of a long recording as the words between which it may be cut."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.listen.cuts import Ending, Word
from sinhala_assets.listen.phonemes import listener_phonemes
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.markup import LINE_END
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.structure import sentences_in
from sinhala_assets.text.tokens import LETTER
from sinhala_assets.text.verbalize import spoken_form
from sinhala_assets.transcripts.layouts.lines import WHOLE_FILE, read_prose
from sinhala_assets.transcripts.transcript import TranscriptFile
from sinhala_assets.transcripts.utterance import Utterance

_is_plain = re.compile(f"[\"'“‘(]*[{LETTER}]+[^\\w{LETTER}]*").fullmatch
_ends_a_clause = re.compile("[,;:–—-][\"'”’)]*$").search


class Phrase(NamedTuple):
    """A word as it is written, or several that are read together, as a number is with its neighbours."""

    line: int
    text: str
    word: Word


def spoken_phonemes(text: str, lexicon: Lexicon | None) -> str:
    """Returns the listener's phonemes for a written text, as it would be read aloud."""
    return listener_phonemes(spoken_form(normalize(text), lexicon))


def read_script(file: TranscriptFile, rows: list[Utterance], lexicon: Lexicon | None) -> list[Phrase]:
    """Reads a script as phrases. `rows` are what the file was parsed into, which for prose is one row."""
    is_prose = file.layout == WHOLE_FILE
    lines = read_prose(Path(file.file)) if is_prose else [(row.line, row.text) for row in rows]
    # Only plain text is ever wrapped.
    phrases = []
    end = "" if file.file.lower().endswith(".txt") else LINE_END
    repaired = [(number, normalize(line) + end) for number, line in lines]
    for line, sentence, _ in sentences_in(repaired, lexicon):
        own = [
            Phrase(line, text, Word(phonemes, Ending.CLAUSE if _ends_a_clause(text[-8:]) else Ending.WORD))
            for text in _phrases(sentence)
            if (phonemes := spoken_phonemes(text, lexicon))
        ]
        phrases += own[:-1]
        phrases += [last._replace(word=Word(last.word.phonemes, Ending.SENTENCE)) for last in own[-1:]]
    return phrases


def _phrases(sentence: str) -> Iterator[str]:
    words: list[str] = []
    for word in sentence.split():
        if words and _is_plain(word) and _is_plain(words[-1]) and not words[-1].endswith("."):
            yield " ".join(words)
            words = []
        words.append(word)
    yield " ".join(words)
