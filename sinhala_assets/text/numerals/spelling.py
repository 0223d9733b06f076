"""Brings the ways in which people type numbers to the one way that the rules read."""

import re
import unicodedata
from collections.abc import Callable

from sinhala_assets.text.numerals.rules import WORD_END, WORD_START, Found, kind
from sinhala_assets.text.tokens import LATIN
from sinhala_assets.text.wordlists import WORDS, context

_RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
_ENGLISH_ORDINALS = context("english ordinal")


def _as_ascii(found: Found) -> str:
    if found[0].isdecimal():
        return str(int(found[0]))
    # A fraction, a subscript or a circled number is no part of the number before it.
    before = found.string[found.start() - 1 : found.start()]
    gap = " " if before.isdigit() else ""
    return gap + unicodedata.normalize("NFKC", found[0]).replace("\u2044", "/")


_STEPS: list[tuple[str, str | Callable[[Found], str]]] = [
    # Keycap emoji.
    ("(?<=\\d)\ufe0f?\u20e3", ""),
    ("🔟", "10"),
    (r"(?![0-9])\d|[¼¾⅐-⅞①-⑳]|[₀-₉]+", _as_ascii),
    (r"(?<=\d)[\xa0\u2009\u202f]|[\xa0\u2009\u202f](?=\d)", " "),
    (r"(?<=\d) 1/2(?![\d/])", "½"),
    (rf"{WORD_START}(?:No|නො)\. ?(?=\d)", f"{WORDS['number']} "),
    # A stray space. In a list, the next number would not start with a zero.
    (
        r"(?<![\d,.])[1-9]\d{0,2}(?:, ?\d{2,3}){0,3}, 0\d\d(?:, ?\d{3}){0,3}(?!\d)",
        lambda found: found[0].replace(" ", ""),
    ),
    (r"(?<=\d) \.(?=\d)", "."),
    (r"(?<=\d)( ?)--( ?)(?=\d)", r"\1–\2"),
    (rf"(?<=[{LATIN})])\^([-−]?\d{{1,2}})(?![\d.])", lambda found: found[1].translate(_RAISED)),
    # A mobile network, and no weight.
    (rf"(?<![\d.,])([2-6])g(?=(?:/\dg)? {kind('network')}{WORD_END}|/\dg)|(?<=\dg/)(\d)g", r"\1\2G"),
    # In a name, as in News1st.
    (
        rf"(?<=[{LATIN}])([1-9])(?:st|nd|rd|th)(?![a-z])",
        lambda found: " " + _ENGLISH_ORDINALS[int(found[1]) - 1],
    ),
]
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in _STEPS]


def respelt(text: str) -> str:
    """Rewrites the many ways to write a number or a unit as the few that the rules know."""
    for pattern, replacement in _COMPILED:
        text = pattern.sub(replacement, text)
    return text
