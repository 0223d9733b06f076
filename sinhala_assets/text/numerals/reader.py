"""Finds what a text's digits are (a date, a price, a score), and reads them. docs/speech.md has the rules."""

import re

from sinhala_assets.text.numerals import amounts, codes, times
from sinhala_assets.text.numerals.rules import (
    OPERATORS,
    ROMAN,
    Found,
    follows_a_code_word,
    follows_a_measure,
    follows_a_numbered,
    follows_money,
    has_digit,
    is_ordinal,
    precedes_a_numbered,
    precedes_sinhala,
    roman_numerals,
)
from sinhala_assets.text.numerals.spelling import respelt
from sinhala_assets.text.wordlists import WORDS


def _from_roman(found: Found) -> str:
    """One letter is more often a letter, as in X කිරණ."""
    value = str(ROMAN.index(found[0]))
    if is_ordinal(found.string, found.end()) or follows_a_numbered(found):
        return value
    if precedes_a_numbered(found) or (len(found[0]) > 1 and found[0].strip("X") and precedes_sinhala(found)):
        return f"{value} {WORDS['th']}"
    return value if len(found[0]) > 2 or found[0] == "II" else found[0]


_spaced_thousands = re.compile(r"(?<![\d.,+])(?<!\d )[1-9]\d{0,2}(?: \d{3}){1,4}(?! ?\d)").sub


def _without_spaces(found: Found) -> str:
    """Two numbers may stand side by side, but not with a group that starts with zero, and seldom three."""
    is_one = " 0" in found[0] or found[0].count(" ") > 1 or follows_money(found) or follows_a_measure(found)
    return found[0].replace(" ", ",") if is_one and not follows_a_code_word(found) else found[0]


def read_numerals(text: str) -> str:
    """Replaces every number in a text with words, by the first rule that fits it."""
    text = _spaced_thousands(_without_spaces, roman_numerals(_from_roman, respelt(text)))
    text = re.sub(r"(?<=[\d²³]) ?([+×x*=]) ?(?=\d)", lambda found: f" {WORDS[OPERATORS[found[1]]]} ", text)
    for rule in (*codes.RULES, *times.RULES, *amounts.RULES):
        if not has_digit(text):
            break
        text = rule.pattern.sub(rule, text)
    return text
