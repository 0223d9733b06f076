"""Tells text in a legacy FM font, which draws Sinhala over ASCII, from English and romanised Sinhala."""

import re

from sinhala_assets.text.english import is_english, is_pronounceable
from sinhala_assets.text.tokens import has_sinhala

_runs = re.compile("[^\u0d80-\u0dff\n]+").findall
_marks_inside = re.compile(r"[A-Za-z][%;=<>\[\]{}][A-Za-z]|^[,;.][a-zA-Z]|[a-z],[a-zA-Z]|[a-z];[,.%]").search
_capital_inside = re.compile(r"[a-z][A-Z](?![a-z]{2}|[A-Z])").search
_is_romanised = re.compile("[A-Z]?(?:(?:[bcdgj-nprstvwy]h?|h){0,2}[aeiou]++){2,20}+[klmnrst]?h?").fullmatch
_is_technical = re.compile(r"://|www\.|@\w|\d|\.(com|lk|org)\b").search


def _is_odd(word: str) -> bool:
    bare = word.strip("\"'()!?:").rstrip(".,;")
    if _is_romanised(bare) or (bare.isupper() and bare.replace(".", "").isalpha()):
        return False
    return (
        bool(_marks_inside(word) or _capital_inside(bare) or not is_pronounceable(bare))
        and not _is_technical(word)
        and not is_english(bare)
    )


def legacy_text_in(text: str) -> str:
    """Returns the first stretch of the text that is in such a font, or nothing."""
    for run in _runs(text):
        words = [word for word in run.split() if re.search("[A-Za-z]", word)]
        odd = [word for word in words if _is_odd(word)]
        # Beside Sinhala, a lone pdf or kmph is more likely.
        is_enough = len(odd) > 1 or any(map(_marks_inside, odd)) or (len(words) > 1 and not has_sinhala(text))
        if (
            3 * len(odd) > len(words)
            and is_enough
            and not all(word.strip(",.").isalpha() and len(word) < 5 and has_sinhala(text) for word in odd)
        ):
            return str(run.strip())
    return ""
