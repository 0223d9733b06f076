"""Finds what a text's digits are (a date, a price, a score), and reads them. See docs/reading.md."""

import re
import unicodedata
from collections.abc import Callable

from sinhala_assets.text.numerals import amounts, codes, times
from sinhala_assets.text.numerals.rules import Found, follows, follows_a_code_word, is_ordinal, precedes
from sinhala_assets.text.numerals.units import CURRENCY, MEASURES
from sinhala_assets.text.tokens import LATIN, LETTER, WORD_END, WORD_START
from sinhala_assets.text.wordlists import WORDS, any_of, any_word, context

_RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
_ENGLISH_ORDINALS = context("english ordinal")
ROMAN = [
    tens + ones
    for tens in ("", "X", "XX", "XXX")
    for ones in ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
]
OPERATORS = {"+": "plus", "×": "times", "x": "times", "*": "times", "=": "equals"}
roman_numerals = re.compile(rf"(?<![{LATIN}\d.]){any_of(ROMAN[1:])}(?![{LATIN}\d])").sub
has_digit = re.compile(r"[\d½⁰¹²³⁴-⁹]").search


def _as_ascii(found: Found) -> str:
    if found[0].isdecimal():
        return str(int(found[0]))
    # A fraction, a subscript or a circled number is no part of the number before it.
    before = found.string[found.start() - 1 : found.start()]
    gap = " " if before.isdigit() else ""
    return gap + unicodedata.normalize("NFKC", found[0]).replace("\u2044", "/")


# These bring the many ways to type a number or a unit to the few that the rules know.
_RESPELLINGS: list[tuple[str, str | Callable[[Found], str]]] = [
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
    (rf"(?<![\d.,])([2-6])g(?=(?:/\dg)? {any_word('network')}{WORD_END}|/\dg)|(?<=\dg/)(\d)g", r"\1\2G"),
    # In a name, as in News1st.
    (
        rf"(?<=[{LATIN}])([1-9])(?:st|nd|rd|th)(?![a-z])",
        lambda found: " " + _ENGLISH_ORDINALS[int(found[1]) - 1],
    ),
]


def _from_roman(found: Found) -> str:
    """One letter is more often a letter, as in X කිරණ."""
    value = str(ROMAN.index(found[0]))
    if is_ordinal(found.string, found.end()) or follows(found, any_word("numbered")):
        return value
    is_no_letter = len(found[0]) > 1 and found[0].strip("X")
    if precedes(found, any_word("numbered")) or (is_no_letter and precedes(found, f"[{LETTER}]+")):
        return f"{value} {WORDS['th']}"
    return value if len(found[0]) > 2 or found[0] == "II" else found[0]


_spaced_thousands = re.compile(r"(?<![\d.,+])(?<!\d )[1-9]\d{0,2}(?: \d{3}){1,4}(?! ?\d)").sub


def _without_spaces(found: Found) -> str:
    """Two numbers may stand side by side, but not with a group that starts with zero, and seldom three."""
    is_one = " 0" in found[0] or found[0].count(" ") > 1 or follows(found, f"{CURRENCY}|{MEASURES}")
    return found[0].replace(" ", ",") if is_one and not follows_a_code_word(found) else found[0]


def read_numerals(text: str) -> str:
    """Replaces every number in a text with words, by the first rule that fits it."""
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    text = _spaced_thousands(_without_spaces, roman_numerals(_from_roman, text))
    text = re.sub(r"(?<=[\d²³]) ?([+×x*=]) ?(?=\d)", lambda found: f" {WORDS[OPERATORS[found[1]]]} ", text)
    for rule in (*codes.RULES, *times.RULES, *amounts.RULES):
        if not has_digit(text):
            break
        text = rule.pattern.sub(rule, text)
    return text
