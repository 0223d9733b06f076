"""Tells text in a legacy FM font, which draws Sinhala over ASCII, from English and romanised Sinhala."""

import re

from sinhala_assets.text.english import is_english, is_pronounceable
from sinhala_assets.text.numerals.units import UNITS
from sinhala_assets.text.tokens import has_sinhala

# A mark that ends a Sinhala word is no part of the Latin word after it, even with no space between them.
_runs = re.compile("(?:(?<=[\u0d80-\u0dff])[,;.]+)?([^\u0d80-\u0dff\n]+)").findall
_marks_inside = re.compile(r"[A-Za-z][%;=<>\[\]{}][A-Za-z]|^[,;.][a-zA-Z]|[a-z],[a-zA-Z]|[a-z];[,.%]").search
_capital_inside = re.compile(r"[a-z][A-Z](?![a-z]{2}|[A-Z])").search
_is_romanised = re.compile("[A-Z]?(?:(?:[bcdgj-nprstvwy]h?|h){0,2}[aeiou]++){2,20}+[klmnrst]?h?").fullmatch
_is_technical = re.compile(r"://|www\.|@\w|\d|\.(com|lk|org)\b").search


# The keys of vowel signs. One cannot start a word, follow another or follow a vowel letter, and a kombuva (f)
# must have a consonant after it.
_SIGN = "[adeqsEQS]"
_is_impossible = re.compile(
    rf"^[adeqsxAEQS]|(?!da){_SIGN}{{2}}|[bBtTW](?![ad]){_SIGN}|f(?:{_SIGN}|$)|[#@&°]"
).search
# As NaCl, mRNA or one letter.
_is_a_symbol = re.compile(r"(?:[A-Z][a-z]?){2,}|[a-z]{1,2}[A-Z]{2,}|[(<]?[A-Za-z][²³>)]?").fullmatch


def _is_ordinary(word: str) -> bool:
    """English or romanised Sinhala, an acronym or a unit."""
    is_an_acronym = word.isupper() and word.replace(".", "").isalpha()
    return is_an_acronym or bool(_is_romanised(word)) or is_english(word) or word in UNITS


def _is_a_list(word: str) -> bool:
    """People leave out the spaces in a list or a formula."""
    pieces = [piece for piece in re.split("[,;/=<>+]", word) if piece]
    return (
        any(len(piece) > 2 and (is_english(piece) or _is_romanised(piece)) for piece in pieces)
        or all(piece in UNITS or (piece.isalpha() and piece.isupper()) for piece in pieces)
        or (len(pieces) > 1 and all(len(piece) <= (2 if "=" in word else 1) for piece in pieces))
    )


def _is_odd(word: str) -> bool:
    bare = word.strip("\"'()!?:").rstrip(".,;")
    if _is_ordinary(bare) or _is_a_symbol(bare) or _is_a_list(bare) or _is_technical(word):
        return False
    looks_odd = _marks_inside(word) or _capital_inside(bare) or not is_pronounceable(bare)
    return bool(looks_odd) and not _is_impossible(bare)


def legacy_text_in(text: str) -> str:
    """Returns the first stretch of the text that is in such a font, or nothing."""
    for run in _runs(text):
        words = [word for word in run.split() if re.search("[A-Za-z]", word)]
        odd = [word for word in words if _is_odd(word)]
        # A few odd letters are more likely a pdf or an omg, and more so beside Sinhala.
        shortest = 5 if has_sinhala(text) else 4
        telling = [w for w in odd if len(w.strip(",.")) >= shortest or not w.rstrip(",.").isalpha()]
        is_enough = len(odd) > 1 or any(map(_marks_inside, odd)) or (len(words) > 1 and not has_sinhala(text))
        if telling and is_enough and 4 * len(odd) > len(words):
            return str(run.strip())
    return ""
