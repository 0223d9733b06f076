"""Phone numbers, identity numbers and other codes, which are read digit by digit."""

import re

from sinhala_assets.text.numbers import one_by_one
from sinhala_assets.text.numerals.rules import (
    Found,
    Rules,
    follows,
    follows_a_code_word,
    is_counted,
    precedes,
)
from sinhala_assets.text.numerals.units import CURRENCIES, MEASURES
from sinhala_assets.text.tokens import LATIN, LATIN_END
from sinhala_assets.text.wordlists import LETTER_NAMES, WORDS, any_word

RULES = Rules()


@RULES.add(
    r"(?<![\d.,])(?:\+[1-9]\d{0,2}(?: ?\(0\))?|\(0\d{1,3}\)|0\d{1,3})"
    r"(?:[ -]?\d{2,4}|[ -]\d(?=[ -]\d{3})){2,5}(?![.,]?\d)"
)
def _phone(found: Found) -> str | None:
    groups = re.findall(r"\d+", found[0].replace("(0)", " "))
    if not 9 <= len("".join(groups)) <= 13:
        return None
    return (f"{WORDS['plus']} " if found[0][0] == "+" else "") + ", ".join(map(one_by_one, groups))


@RULES.add(r"(?<![\d.,])(\d{9}) ?([VvXx])" + LATIN_END)
def _identity_number(found: Found) -> str:
    return f"{one_by_one(found[1])} {LETTER_NAMES[found[2].upper()]}"


@RULES.add(rf"(?<![{LATIN}])([A-Z]{{2,5}}-?|[A-Z])(\d{{4,20}}+)(?![.,/:-]?\d)")
def _lettered_code(found: Found) -> str | None:
    """As a number plate or a staff number is. A name may have a year, and a currency an amount."""
    if found[1].rstrip("-") in CURRENCIES or re.fullmatch("(19|20)[0-9]{2}", found[2]):
        return None
    return f"{found[1].rstrip('-')} {one_by_one(found[2])}"


@RULES.add(r"(?<![\d.,/:-])(?=[\d-]{0,20}\d{7})\d{1,20}+(?:-\d{1,20}+){1,4}+(?<!000)(?![.,/:]?\d)")
def _account_number(found: Found) -> str:
    """Nobody ends a range at a number so long and so exact."""
    return ", ".join(map(one_by_one, re.findall(r"\d+", found[0])))


@RULES.add(r"(?<![\d.,/:-])\d{3,20}+(?:[ -]\d{3,8}+){0,3}+(?![.,/:]?\d)")
def _code(found: Found) -> str | None:
    groups = re.findall(r"\d+", found[0])
    # A number that counts something has an ending with ක, as in දුරකථන 500ක්.
    counts = (found["ending"] or "").startswith("ක") or is_counted(found.string, found.end())
    is_long = len("".join(groups)) > 4
    is_a_year = re.fullmatch("(19|20)[0-4]\\d", groups[0]) and found["ending"] not in (None, "ට")
    is_a_code = (
        follows_a_code_word(found)
        or precedes(found, f"(?:{any_word('number before')} )?{any_word('code after')}")
        or (is_long and follows(found, any_word("number before")))
    )
    is_an_amount = counts or is_a_year or follows(found, MEASURES)
    return ", ".join(map(one_by_one, groups)) if is_a_code and not is_an_amount else None
