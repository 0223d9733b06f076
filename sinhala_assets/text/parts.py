"""Cuts a text into the parts that are spoken one at a time: at sentences, then clauses, then evenly."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from sinhala_assets.text.normalize import ZWJ
from sinhala_assets.text.wordlists import readings

# Seconds of silence before a part.
SENTENCE_PAUSE, LINE_PAUSE, PARAGRAPH_PAUSE = 0.3, 0.5, 0.8
_ends_a_sentence = re.compile("[.!?…෴।][\"'”’)\\]]*$").search
_clause_ends = re.compile("[,;:.!?–—][\"'”’)]* | - ").finditer
_INITIALS = {*readings("letters", "said"), *readings("letters", "also")}


class Part(NamedTuple):
    """With no `pause`, it goes on with the sentence of the part before it."""

    text: str
    pause: float


def letters(text: str) -> int:
    """The length that speaking time follows: letters, signs and spaces, but no punctuation or ZWJ."""
    return sum(unicodedata.category(c)[0] in "LMNZ" for c in text.strip())


def cut_into_parts(text: str, most: int) -> Iterator[Part]:
    """No part has over `most` characters. What has no letter in it, such as a rule of dashes, is left out."""
    pause = 0.0
    for line in text.splitlines():
        sentences = [sentence for sentence in _sentences(line) if any(map(str.isalnum, sentence))]
        for sentence in sentences:
            for piece in _pieces(sentence, most):
                yield Part(piece, pause)
                pause = 0.0
            pause = SENTENCE_PAUSE
        if pause:
            pause = LINE_PAUSE if sentences else PARAGRAPH_PAUSE


def _sentences(line: str) -> Iterator[str]:
    words: list[str] = []
    for word in line.split():
        words.append(word)
        if _ends_a_sentence(word[-8:]) and not _is_an_initial(word):
            yield " ".join(words)
            words = []
    yield " ".join(words)


def _is_an_initial(word: str) -> bool:
    return word.endswith(".") and word[:-1].rpartition(".")[2] in _INITIALS


def _pieces(sentence: str, most: int) -> Iterator[str]:
    start = 0
    while (left := len(sentence) - start) > most:
        window = sentence[start : start + most + 1]
        even = left / math.ceil(left / most)
        # A clause too short to be spoken well on its own is no place to cut.
        least = most / 4
        clauses = [found.end() - 1 for found in _clause_ends(window)]
        cuts = [at for at in clauses if at >= least and left - at >= least]
        cuts = cuts or [at for at, c in enumerate(window) if c == " " and at] or _between_letters(window)
        cut = min(cuts, key=lambda at: abs(at - even))
        yield window[:cut]
        start += cut + (window[cut] == " ")
    yield sentence[start:]


def _between_letters(window: str) -> list[int]:
    whole = [at for at in range(1, len(window)) if window[at].isalpha() and window[at - 1] != ZWJ]
    return whole or [len(window) - 1]


def sentence_of(spoken: str) -> str:
    """A sentence without its spaces and punctuation, as a key to compare it by."""
    return "".join(c for c in spoken if unicodedata.category(c)[0] in "LMN")
