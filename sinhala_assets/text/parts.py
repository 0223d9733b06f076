"""Cuts a long sentence into parts that are spoken one at a time: at its clauses, or else evenly."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from sinhala_assets.text.normalize import ZWJ

_clause_ends = re.compile("[,;:.!?–—][\"'”’)]* | - ").finditer
_SHORTEST_REST = 6


class Part(NamedTuple):
    """With no `pause`, it goes on with the sentence of the part before it."""

    text: str
    pause: float


def letter_count(text: str) -> int:
    """Counts what takes time to say: letters, signs and spaces, but no punctuation or ZWJ."""
    return sum(unicodedata.category(c)[0] in "LMNZ" for c in text.strip())


def cut_into_parts(spoken: str, pause: float, most: int, opening: int = 0) -> list[Part]:
    """Cuts a sentence so that no part has over `most` characters.

    For a quick start, the first part has about `opening` characters, and the next ones grow.
    """
    rest = " ".join(spoken.split())
    pieces = []
    while 0 < opening < most and 0 < (cut := _end_of_opening(rest, opening)) <= most:
        pieces.append(rest[:cut])
        opening = next_opening(opening, rest[:cut])
        rest = rest[cut + 1 :]
    pieces += _pieces(rest, most)
    return [Part(piece, 0.0 if number else pause) for number, piece in enumerate(pieces)]


def next_opening(opening: int, said: str) -> int:
    """Returns the length of a quick start's next part, which is made while those before it play."""
    return opening + len(said) // 2


def _end_of_opening(sentence: str, length: int) -> int:
    """Finds the space that ends a piece of about `length` characters, or -1 if too little would be left."""
    window = sentence[: length + 1]
    clauses = [found.end() - 1 for found in _clause_ends(window) if found.end() > length / 2]
    cut = max(clauses, default=window.rfind(" "))
    if cut < 0:
        cut = sentence.find(" ")
    return cut if len(sentence) > length and len(sentence) - cut > _SHORTEST_REST else -1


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


def sentence_key(spoken: str) -> str:
    """Returns a sentence without its spaces and punctuation, as a key to compare it by."""
    return "".join(c for c in spoken if unicodedata.category(c)[0] in "LMN")
