"""What the rules for numbers share: patterns, tests of their context, and case endings.

Every pattern starts where a number starts and is bounded after it, which keeps the time linear.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from sinhala_assets.text.numbers import cardinal, ordinal_stem, stem
from sinhala_assets.text.tokens import LATIN, LETTER
from sinhala_assets.text.wordlists import WORDS, any_of, context, readings, word_table

Found = re.Match[str]

_ENDINGS = {row["written"]: row["said"] for row in word_table("endings")}


def _units() -> dict[str, str]:
    units = readings("units")
    for sign, said in list(units.items()):
        # In capitals, a unit of one or two small letters is more often a name, as MS and HA are.
        cases = [sign.lower()] + [sign.upper(), sign.capitalize()] * (len(sign) > 2 or sign in _IN_ANY_CASE)
        units = dict.fromkeys(cases if len(sign) > 1 else (), said) | units
    for row in (row for row in word_table("units") if row["length"]):
        for sign in row["written"].split():
            for power, forms in _POWERS.items():
                units |= {form.format(sign): f"{WORDS[power]} {row['said']}" for form in forms}
    return units


_IN_ANY_CASE = ("km", "kg", "ml", "cl", "kB", "kW", "kV", "Hz", "GB", "MB", "TB")
_POWERS = {
    "square": ("{}²", "{}2", "sq {}", "sq. {}", "sq.{}", "sq{}"),
    "cubic": ("{}³", "{}3", "cu {}", "cu. {}", "cu.{}"),
}
UNITS = _units()
CURRENCIES = {sign: row for row in word_table("money") for sign in row["written"].split()}
SCALES = readings("scales")
MONEY_SCALES = SCALES | readings("scales", "after money")
MONTHS = {int(row["number"]): row["spellings"].split() for row in word_table("months")}
ROMAN = [
    tens + ones
    for tens in ("", "X", "XX", "XXX")
    for ones in ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
]
OPERATORS = {"+": "plus", "×": "times", "x": "times", "*": "times", "=": "equals"}


WORD_START = f"(?<![{LETTER}{LATIN}])"
WORD_END = f"(?![{LETTER}{LATIN}])"
LATIN_END = f"(?![{LATIN}])"
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3}){1,5}(?!\d)|[1-9]\d?(?:,\d\d){1,6},\d{3}(?!\d)"
AMOUNT = rf"(?<!\d)(?:{_GROUPED}|\d++)(?:\.\d++)?+"
# After a letter or a digit, a hyphen is no minus.
SIGN = rf"(?:(?<![\w{LETTER}%)])[-−](?=\d))?"
DASH = " ?[-–—~] ?"
YEAR = r"[12]\d{3}"
MONTH_NAME = any_of(name for names in MONTHS.values() for name in names)
_ORDINAL = any_of(context("ordinal"))
CLOCK = r"(?<![\d.:])(?:[01]?\d|2[0-4])(?:[.:][0-5]\d){0,2}+(?![.:]?\d)"
TIME_OF_DAY = any_of(context("time of day"))
MINUTES = tuple(f"{word} " for word in context("duration"))
_TAIL = (
    rf"(?: ?(?P<ending>{any_of(_ENDINGS)})(?P<particles>{any_of(context('particle'))}{{0,2}})(?![{LETTER}]))?"
)
is_ordinal = re.compile(
    rf"(?:{_ORDINAL}|[- ]{_ORDINAL}{WORD_END})(?! {any_of(context('not ordinal'))}{WORD_END})"
).match
is_counted = re.compile(rf" ?{any_of(context('counted'))}{WORD_END}").match
_is_in_word = re.compile(rf"[{LETTER}{LATIN}\d]").match
_is_a_sign = re.compile("[\u0dca-\u0ddf]").match
roman_numerals = re.compile(rf"(?<![{LATIN}\d.]){any_of(ROMAN[1:])}(?![{LATIN}\d])").sub
MEASURES = any_of([*UNITS.values(), *context("measured"), *(row["said"] for row in CURRENCIES.values())])


def _before(words: str) -> Callable[[Found], object]:
    """Makes a test of whether a match comes straight after one of these words."""
    pattern = re.compile(rf"{WORD_START}(?:{words})[ :-]{{0,3}}$")
    return lambda found: pattern.search(found.string, max(0, found.start() - 40), found.start())


def _after(words: str) -> Callable[[Found], object]:
    pattern = re.compile(rf" ?(?:{words}){WORD_END}")
    return lambda found: pattern.match(found.string, found.end())


def kind(name: str) -> str:
    """Returns a pattern for the words of one kind in context.tsv."""
    return any_of(context(name))


CURRENCY = any_of(CURRENCIES)
follows_money = _before(CURRENCY)
follows_a_measure = _before(MEASURES)
follows_latin = _before(f"[{LATIN}]+")
follows_a_time_word = _before(kind("time before"))
precedes_a_time_word = _after(f"(?:වන )?{kind('time after')}")
follows_a_code_word = _before(rf"{kind('code before')}(?: {kind('number before')})?")
precedes_a_code_word = _after(rf"(?:{kind('number before')} )?{kind('code after')}")
follows_a_number_word = _before(kind("number before"))
precedes_a_date_word = _after(kind("date after"))
precedes_a_ratio = _after(kind("ratio"))
precedes_a_numbered = _after(kind("numbered"))
follows_a_numbered = _before(kind("numbered"))
precedes_sinhala = _after(f"[{LETTER}]+")
has_cricket = re.compile(WORD_START + kind("cricket")).search
has_digit = re.compile(r"[\d½⁰¹²³⁴-⁹]").search


@dataclass(frozen=True)
class Rule:
    """`read` gives the words for a match, or None to leave it. If the rule `counts`, they may take a stem."""

    pattern: re.Pattern[str]
    read: Callable[[Found], str | None]
    counts: bool

    def __call__(self, found: Found) -> str:
        """Returns what replaces a match."""
        words = self.read(found)
        if words is None:
            return found[0]
        text = found.string
        end = found.end()
        if found["ending"]:
            words += _ENDINGS[found["ending"]] + found["particles"]
        elif self.counts and is_ordinal(text, end):
            words = ordinal_stem(words)
        elif self.counts and is_counted(text, end):
            words = stem(words)
        return set_apart(words, found)


def set_apart(words: str, found: Found) -> str:
    """The words that replace a match, with a space wherever they would touch another word."""
    text = found.string
    start, end = found.span()
    before = " " if start and _is_in_word(text, start - 1) else ""
    after = " " if _is_in_word(text, end) and not _is_a_sign(text, end) else ""
    return before + words + after


class Rules(list[Rule]):
    """They are tried in the order in which they are written."""

    def add(self, pattern: str, counts: bool = False) -> Callable[[Callable[[Found], str | None]], None]:
        """Returns a decorator that makes a function the reader of a pattern."""
        return lambda read: self.append(Rule(re.compile(f"(?:{pattern}){_TAIL}"), read, counts))


def unit_ahead(words: str, found: Found) -> str:
    """A unit with its space, unless the writer has put it there too."""
    return "" if found.string.endswith(f"{words} ", 0, found.start()) else f"{words} "


def year_of(digits: str) -> str:
    """Reads a year with the ending that a month follows."""
    return cardinal(int(digits)) + WORDS["of"]


follows_a_count_down = _before(kind("counts down"))
follows_a_label = _before(kind("labelled"))
precedes_a_comparison = _after(kind("compared"))


def range_of(start: str, end: str, found: Found) -> str:
    """Joins the words of a range's two ends, as what follows it requires."""
    text = found.string
    at = found.end()
    if found["ending"] or is_counted(text, at) or is_ordinal(text, at):
        if found["ending"] == WORDS["both"] and text.startswith(f" {WORDS['between']}", at):
            return f"{start}{WORDS['both']} {end}"
        # Sinhala says "some ten or fifteen" by the two numbers alone.
        return f"{start} {end}"
    if text.startswith(f" {WORDS['between']}", at):
        return f"{start}{WORDS['both']} {end}{WORDS['both']}"
    until = "" if text.startswith(f" {WORDS['until']}", at) else f" {WORDS['until']}"
    return f"{start}{WORDS['of']} {WORDS['from']} {end}{until}"
