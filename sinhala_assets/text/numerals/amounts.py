"""Money, measures, fractions, scores, ranges and plain numbers."""

import re
import unicodedata

from sinhala_assets.text.numbers import cardinal, joined, number, one_by_one, ordinal_stem
from sinhala_assets.text.numerals.rules import (
    DASH,
    YEAR,
    Found,
    Rules,
    follows,
    precedes,
    range_of,
    unit_ahead,
)
from sinhala_assets.text.numerals.units import CURRENCIES, CURRENCY, MEASURES, MONEY_SCALES, SCALES, UNITS
from sinhala_assets.text.tokens import LATIN, LATIN_END, LETTER, WORD_END, WORD_START
from sinhala_assets.text.wordlists import WORDS, any_of, any_word, context

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3}){1,5}(?!\d)|[1-9]\d?(?:,\d\d){1,6},\d{3}(?!\d)"
AMOUNT = rf"(?<!\d)(?:{_GROUPED}|\d++)(?:\.\d++)?+"
# After a letter or a digit, a hyphen is no minus.
SIGN = rf"(?:(?<![\w{LETTER}%)])[-−](?=\d))?"
_has_cricket = re.compile(WORD_START + any_word("cricket")).search
RULES = Rules()


@RULES.add(r"(?<![\d-])\d{3,4}(?:-\d{3,4}){2,3}(?!-?\d)")
def _grouped_code(found: Found) -> str:
    return ", ".join(map(one_by_one, re.findall(r"\d+", found[0])))


@RULES.add(r"(?<![\d.])\d{1,4}([./])\d{1,4}(?:\1\d{1,4}){1,6}(?!\1?\d)")
def _section(found: Found) -> str:
    return ", ".join(map(number, re.findall(r"\d+", found[0])))


def _value(written: str) -> float:
    return float(written.replace(",", "").replace("−", "-")[:20])


def _amounts(found: Found) -> str:
    start = number(found["start"])
    return range_of(start, number(found["end"]), found) if found["end"] else start


_AMOUNTS = rf"(?P<start>{SIGN}{AMOUNT})(?:{DASH}(?P<end>{AMOUNT}))?"
_MINOR = any_of(row["minor"] for row in CURRENCIES.values() if row["minor"])


def _money(found: Found) -> str:
    parts = found.groupdict()
    # 500/= is in rupees.
    currency = CURRENCIES.get(parts["currency"], CURRENCIES["LKR"])
    scale = parts["scale"] or parts.get("scale_ahead")
    name = unit_ahead(currency["said"], found)
    whole, _, cents = found["start"].partition(".")
    if scale:
        return f"{name}{MONEY_SCALES[scale]} {_amounts(found)}"
    if parts.get("cents"):
        return joined(name + _amounts(found), f"{found['minor']} {number(found['cents'])}")
    if found["end"]:
        start, end = (number(amount.removesuffix(".00")) for amount in found.group("start", "end"))
        return name + range_of(start, end, found)
    if len(cents) != 2 or (whole == "0" and not currency["minor"]):
        return name + _amounts(found)
    if not int(cents):
        return name + number(whole)
    if whole == "0":
        return f"{currency['minor']} {number(cents)}"
    return name + joined(number(whole), number(cents))


_MONEY_SCALE = any_of(MONEY_SCALES)
RULES.add(
    rf"(?:{WORD_START}|(?=\W))(?P<currency>{CURRENCY}) ?(?:(?P<scale_ahead>{_MONEY_SCALE}) ?)?{_AMOUNTS}"
    rf"(?:/[=-]| ?(?P<scale>{_MONEY_SCALE}){WORD_END}| (?P<minor>{_MINOR}) (?P<cents>\d\d?)(?![.,]?\d))?"
)(_money)
# A sign after the amount. An amount that follows it has been read by now.
RULES.add(
    rf"{_AMOUNTS}(?: ?(?P<scale>{any_of(SCALES)}))? ?(?P<currency>/[=-]|[$£€¥₹]|"
    rf"{any_of(sign for sign in CURRENCIES if sign.isascii() and sign.isalpha())}{LATIN_END}|රු(?=\.|$))"
)(_money)


_RAISED = "⁻?[⁰¹²³⁴-⁹]{1,3}"


@RULES.add(
    rf"(?:(?P<factor>{SIGN}{AMOUNT}) {WORDS['times']} )?(?P<base>{SIGN}{AMOUNT})"
    rf"(?:[e^](?P<typed>[-+−]?\d{{1,3}})(?![\d{LATIN}])|(?P<raised>{_RAISED}))"
    rf"(?: ?(?P<unit>{any_of(UNITS)})(?![{LATIN}\d]))?"
)
def _power(found: Found) -> str:
    exponent = number(found["typed"] or unicodedata.normalize("NFKC", found["raised"]))
    unit = unit_ahead(UNITS[found["unit"]], found) if found["unit"] else ""
    factor = f"{number(found['factor'])} {WORDS['times']} " if found["factor"] else ""
    return f"{unit}{factor}{number(found['base'])} {WORDS['power']} {exponent}"


@RULES.add(
    rf"(?<![\d/])(?<!/\d\.)(?P<start>{SIGN}{AMOUNT})"
    rf"(?:(?: ?(?P<first>{any_of(UNITS)}))?{DASH}(?P<end>{AMOUNT}))?"
    rf" ?(?:(?P<unit>{any_of(UNITS | SCALES)})(?![{LATIN}\d])"
    # In running text, a unit in Sinhala belongs to the number after it.
    rf"|(?P<said>{any_of(UNITS.values())})(?=[.,;)]|$))"
)
def _measure(found: Found) -> str | None:
    # One letter after a long run of digits, or in a name such as Galaxy 5s, is no unit.
    is_a_letter = len(found["unit"] or "") == 1 and found["unit"].isalpha()
    is_a_code = is_a_letter and (re.match(r"\d{6}", found["start"]) or follows(found, f"[{LATIN}]+"))
    if found["first"] not in (None, found["unit"]) or is_a_code:
        return None
    if found["end"] and UNITS.get(found["unit"]) == UNITS["%"]:
        first, second = (_value(found[name]) for name in ("start", "end"))
        if first >= second or (first + second == 100 and precedes(found, any_word("ratio"))):
            shares = f"{number(found['start'])}{WORDS['against']} {number(found['end'])}"
            return unit_ahead(UNITS["%"], found) + shares
    return unit_ahead(found["said"] or (UNITS | SCALES)[found["unit"]], found) + _amounts(found)


@RULES.add(rf"(?<![{LATIN}])(?P<unit>{any_of(sign for sign in UNITS if sign[-1] in '²³')})|{_RAISED}")
def _raised_alone(found: Found) -> str:
    """A unit with no number, the power of a letter, or the number of a footnote."""
    if found["unit"]:
        return UNITS[found["unit"]]
    is_a_power = re.match(f"[{LATIN})]", found.string[found.start() - 1 : found.start()])
    raised = re.findall(_RAISED, found[0])[0]
    return f"{WORDS['power']} " * bool(is_a_power) + number(unicodedata.normalize("NFKC", raised))


@RULES.add(rf"(?:(?<![\d.,])(\d{{1,6}}) ?)?½(?: ?({MEASURES}|{any_of(UNITS)}){WORD_END}(?! \d))?")
def _half(found: Found) -> str:
    unit = f"{UNITS.get(found[2], found[2])} " if found[2] else ""
    return unit + (number(found[1]) + WORDS["and a half"] if found[1] else WORDS["half"])


@RULES.add(
    rf"(?:{WORD_START}({any_word('runs')}|{any_word('wickets')}) )?"
    rf"(?<![\d.,/-])(\d{{1,3}})/(\d{{1,3}})(?![.,/]?\d)"
)
def _score(found: Found) -> str | None:
    first = int(found[2])
    second = int(found[3])
    near = found.string[max(0, found.start() - 80) : found.end() + 80]
    is_runs = found[1] in context("runs")
    is_wickets = found[1] in context("wickets")
    if second <= 10 < first and (is_runs or _has_cricket(near)):
        return f"{WORDS['wickets']} {cardinal(second)}{WORDS['for']} {WORDS['runs']} {cardinal(first)}"
    if first <= 10 and is_wickets:
        return f"{WORDS['runs']} {cardinal(second)}{WORDS['for']} {WORDS['wickets']} {cardinal(first)}"
    if not found[1] and ((first == second and first >= 10) or (first, second) == (24, 7)):
        return joined(cardinal(first), cardinal(second))
    return None


@RULES.add(
    rf"(?<![\d.,])({SIGN}\d{{1,3}} )?({SIGN}{AMOUNT})/({AMOUNT})(?: ?({any_of(UNITS)})(?![{LATIN}\d]))?"
)
def _fraction(found: Found) -> str:
    next_year = int(found[2]) + 1 if re.fullmatch(YEAR, found[2]) else None
    if next_year and found[3] in (str(next_year), f"{next_year % 100:02}"):
        return f"{number(found[1].strip()) + ' ' if found[1] else ''}{number(found[2])} {number(found[3])}"
    words = f"{number(found[2])} {WORDS['over']} {number(found[3])}"
    unit = unit_ahead(UNITS[found[4]], found) if found[4] else ""
    return unit + (f"{number(found[1].strip())}{WORDS['and']}, {words}" if found[1] else words)


@RULES.add(rf"(?<![.,])({SIGN}{AMOUNT})({DASH}|:)({AMOUNT})", counts=True)
def _range_or_score(found: Found) -> str:
    first = _value(found[1])
    second = _value(found[3])
    is_years = re.fullmatch(YEAR, found[1]) and len(found[3]) == 2
    # 0-2 is a game that was lost, and 0-5 the ages of children.
    rises = first < second and (first != 0 or second >= 5)
    is_a_heading = not found.start() and re.match(r"[.)] \S", found.string[found.end() : found.end() + 3])
    if found[2] == "-" and (is_a_heading or follows(found, any_word("labelled"))):
        return f"{number(found[1])}, {number(found[3])}"
    if found[2] != ":" and (is_years or rises or follows(found, any_word("counts down"))):
        return range_of(number(found[1]), number(found[3]), found)
    return f"{number(found[1])}{WORDS['against']} {number(found[3])}"


@RULES.add(rf"({AMOUNT})(?:st|nd|rd|th){LATIN_END}")
def _english_ordinal(found: Found) -> str:
    return f"{ordinal_stem(number(found[1]))} {WORDS['th']}"


@RULES.add(rf"((?:\+(?=\d)|{SIGN})(?:{AMOUNT}|(?<!\S)\.\d++))", counts=True)
def _cardinal(found: Found) -> str:
    return number(found[1])
