"""Finds what a text's digits are (a date, a price, a score), and reads them. docs/speech.md has the rules.

Every pattern starts where a number starts and is bounded after it, which keeps the time linear.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sinhala_assets.text.numbers import cardinal, joined, number, one_by_one, ordinal_stem, stem
from sinhala_assets.text.tokens import LATIN, LETTER
from sinhala_assets.text.wordlists import WORDS, context, readings, word_table

Found = re.Match[str]

_ENDINGS = {row["written"]: row["said"] for row in word_table("endings")}
_UNITS = readings("units")
_CURRENCIES = {sign: row for row in word_table("money") for sign in row["written"].split()}
_SCALES = readings("scales")
_MONEY_SCALES = _SCALES | readings("scales", "after money")
_MONTHS = {int(row["number"]): row["spellings"].split() for row in word_table("months")}
_ROMAN = "I II III IV V VI VII VIII IX X XI XII XIII XIV XV XVI XVII XVIII XIX XX XXI".split()  # noqa: SIM905
_OPERATORS = {"+": "plus", "×": "times", "x": "times", "=": "equals"}


def _any(words: Iterable[str]) -> str:
    return "(?:" + "|".join(map(re.escape, sorted(words, key=len, reverse=True))) + ")"


_WORD_START, _WORD_END = f"(?<![{LETTER}{LATIN}])", f"(?![{LETTER}{LATIN}])"
_LATIN_END = f"(?![{LATIN}])"
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3}){1,5}(?!\d)|[1-9]\d?(?:,\d\d){1,6},\d{3}(?!\d)"
_AMOUNT = rf"(?<!\d)(?:{_GROUPED}|\d++)(?:\.\d++)?+"
# After a letter or a digit, a hyphen is no minus.
_SIGN = rf"(?:(?<![\w{LETTER}%)])[-−](?=\d))?"
_DASH = " ?[-–—~] ?"
_YEAR, _MONTH_NAME = r"[12]\d{3}", _any(name for names in _MONTHS.values() for name in names)
_ORDINAL = _any(context("ordinal"))
_CLOCK = r"(?<![\d.:])(?:[01]?\d|2[0-4])(?:[.:][0-5]\d){0,2}+(?![.:]?\d)"
_TIME_OF_DAY = _any(context("time of day"))
_MINUTES = tuple(f"{word} " for word in context("duration"))
_TAIL = rf"(?: ?(?P<ending>{_any(_ENDINGS)})(?P<particles>{_any(context('particle'))}{{0,2}})(?![{LETTER}]))?"
_is_ordinal = re.compile(
    rf"(?:{_ORDINAL}|[- ]{_ORDINAL}{_WORD_END})(?! {_any(context('not ordinal'))}{_WORD_END})"
).match
_is_counted = re.compile(rf" ?{_any(context('counted'))}{_WORD_END}").match
_is_in_word = re.compile(rf"[{LETTER}{LATIN}\d]").match
_is_a_sign = re.compile("[\u0dca-\u0ddf]").match
_roman_ordinals = re.compile(rf"(?<![{LATIN}]){_any(_ROMAN)}(?= ?{_ORDINAL}{_WORD_END})").sub
_has_digit = re.compile(r"\d").search


@dataclass(frozen=True)
class _Rule:
    """`read` gives the words for a match, or None to leave it. If the rule `counts`, they may take a stem."""

    pattern: re.Pattern[str]
    read: Callable[[Found], str | None]
    counts: bool

    def __call__(self, found: Found) -> str:
        if (words := self.read(found)) is None:
            return found[0]
        text, end = found.string, found.end()
        if found["ending"]:
            words += _ENDINGS[found["ending"]] + found["particles"]
        elif self.counts and _is_ordinal(text, end):
            words = ordinal_stem(words)
        elif self.counts and _is_counted(text, end):
            words = stem(words)
        return set_apart(words, found)


def set_apart(words: str, found: Found) -> str:
    """The words that replace a match, with a space wherever they would touch another word."""
    text, start, end = found.string, *found.span()
    before = " " if start and _is_in_word(text, start - 1) else ""
    after = " " if _is_in_word(text, end) and not _is_a_sign(text, end) else ""
    return before + words + after


_RULES: list[_Rule] = []


def _rule(pattern: str, counts: bool = False) -> Callable[[Callable[[Found], str | None]], None]:
    """Rules are tried in the order in which they are written."""
    return lambda read: _RULES.append(_Rule(re.compile(f"(?:{pattern}){_TAIL}"), read, counts))


def _ahead(words: str, found: Found) -> str:
    """A unit with its space, unless the writer has put it there too."""
    return "" if found.string.endswith(f"{words} ", 0, found.start()) else f"{words} "


def _year(digits: str) -> str:
    return cardinal(int(digits)) + WORDS["of"]


@_rule(
    r"(?<![\d.,])(?:\+[1-9]\d{0,2}(?: ?\(0\))?|\(0\d{1,3}\)|0\d{1,3})"
    r"(?:[ -]?\d{2,4}|[ -]\d(?=[ -]\d{3})){2,5}(?![.,]?\d)"
)
def _phone(found: Found) -> str | None:
    groups = re.findall(r"\d+", found[0].replace("(0)", " "))
    if not 9 <= len("".join(groups)) <= 13:
        return None
    return (f"{WORDS['plus']} " if found[0][0] == "+" else "") + ", ".join(map(one_by_one, groups))


def _day(year: str, month: str, day: str) -> str | None:
    if len(day) == 4:
        year, day = day, year
        if int(month) > 12:
            month, day = day, month
    # 12.05.24 could be of 2012 or of 2024.
    if int(year) <= 31 or len(year) == 3 or int(month) not in _MONTHS or not 1 <= int(day) <= 31:
        return None
    return f"{_year(year)} {_MONTHS[int(month)][0]} {cardinal(int(day))}"


_DOTTED_DATE = r"(\d{1,4})[./](\d\d?)[./](\d{1,4})"


@_rule(rf"(?<![\d./-]){_DOTTED_DATE}{_DASH}{_DOTTED_DATE}(?![./]?\d)")
def _dates(found: Found) -> str | None:
    start, end = _day(*found.group(1, 2, 3)), _day(*found.group(4, 5, 6))
    return _span(start, end, found) if start and end else None


@_rule(r"(?<![\d./-])(\d{1,4})([./-]) ?(\d\d?)\2 ?(\d{1,4})(?!\2?\d)", counts=True)
def _date(found: Found) -> str | None:
    return _day(*found.group(1, 3, 4))


@_rule(rf"(?<![\d.,/-])({_YEAR}|\d\d?),? ({_MONTH_NAME}){_WORD_END}(?=( \d)?)")
def _year_and_month(found: Found) -> str | None:
    is_a_day = int(found[1]) <= 31 and (
        not found[3] or re.match(r" \d{4}", found.string[found.end() : found.end() + 5])
    )
    return None if is_a_day else f"{_year(found[1])} {found[2]}"


@_rule(rf"({_MONTH_NAME}) (\d\d?), ?({_YEAR}|\d\d(?! ?[{LETTER}]))(?![.,]?\d)")
def _month_day_year(found: Found) -> str | None:
    if len(found[3]) == 2 and int(found[3]) <= 31:
        return None
    year = cardinal(int(found[3])) if found["ending"] else _year(found[3])
    return f"{found[1]} {cardinal(int(found[2]))} {year}"


def _time(written: str, with_period: bool = False) -> str:
    hours, minutes, seconds = map(int, [*re.split("[.:]", written), 0, 0][:3])
    parts = [cardinal(hours % 12 or 12)]
    parts += [cardinal(minutes)] if minutes else []
    parts += [f"{WORDS['seconds']} {cardinal(seconds)}"] if seconds else []
    period = f"{WORDS['afternoon' if hours >= 12 else 'morning']} " if with_period else ""
    return period + joined(*parts)


@_rule(rf"({_CLOCK}) ?([ap])\.?m{_LATIN_END}(?:\.(?= ?[{LETTER}]))?|({_CLOCK}) ?([AP])\.?M{_LATIN_END}")
def _time_in_english(found: Found) -> str:
    period = WORDS["morning" if (found[2] or found[4]) in "aA" else "afternoon"]
    return _ahead(period, found) + _time(found[1] or found[3])


@_rule(rf"{_WORD_START}({_TIME_OF_DAY}) ?({_CLOCK})(?:({_DASH}| {WORDS['from']} )({_CLOCK}))?")
def _time_of_day(found: Found) -> str | None:
    if not found[4]:
        # A lone number may count something: රාත්‍රී 14ක් is fourteen nights.
        return None if found[2].isdigit() else f"{found[1]} {_time(found[2])}"
    if found[3].strip() == WORDS["from"]:
        return f"{found[1]} {_time(found[2])}{WORDS['of']}{found[3]}{_time(found[4])}"
    return f"{found[1]} {_span(_time(found[2]), _time(found[4]), found)}"


@_rule(rf"({_CLOCK}) ({WORDS['morning']}|{WORDS['afternoon']}){_WORD_END}")
def _time_then_period(found: Found) -> str | None:
    return None if found[1].isdigit() else f"{found[2]} {_time(found[1])}"


_COLON_CLOCK = r"(?<![\d:])(?:[01]?\d|2[0-4])(?::[0-5]\d){1,2}(?!:?\d)"


@_rule(rf"({_COLON_CLOCK})(?:{_DASH}({_COLON_CLOCK}))?")
def _time_with_colon(found: Found) -> str:
    follows_minutes = found.string.endswith(_MINUTES, 0, found.start())
    if not found[2] and (follows_minutes or found["ending"] == "ක්"):
        return joined(*(cardinal(int(part)) for part in found[1].split(":")))
    # 8:30 may be the evening's; 08:30 and 20:30 leave no doubt.
    start, end = (
        time and _time(time, time[0] == "0" or int(time.partition(":")[0]) >= 12)
        for time in found.group(1, 2)
    )
    return _span(start, end, found) if end else start


@_rule(r"(?<![\d-])\d{3,4}(?:-\d{3,4}){2,3}(?!-?\d)")
def _grouped_code(found: Found) -> str:
    return ", ".join(map(one_by_one, re.findall(r"\d+", found[0])))


@_rule(r"(?<![\d.])\d{1,4}([./])\d{1,4}(?:\1\d{1,4}){1,6}(?!\1?\d)")
def _section(found: Found) -> str:
    return ", ".join(map(number, re.findall(r"\d+", found[0])))


def _span(start: str, end: str, found: Found) -> str:
    text, at = found.string, found.end()
    if found["ending"] or _is_counted(text, at) or _is_ordinal(text, at):
        # Sinhala says "some ten or fifteen" by the two numbers alone.
        return f"{start} {end}"
    if text.startswith(f" {WORDS['between']}", at):
        return f"{start}{WORDS['both']} {end}{WORDS['both']}"
    until = "" if text.startswith(f" {WORDS['until']}", at) else f" {WORDS['until']}"
    return f"{start}{WORDS['of']} {WORDS['from']} {end}{until}"


def _amounts(found: Found) -> str:
    start = number(found["start"])
    return _span(start, number(found["end"]), found) if found["end"] else start


_CURRENCY = _any(_CURRENCIES)
_AMOUNTS = rf"(?P<start>{_SIGN}{_AMOUNT})(?:{_DASH}(?P<end>{_AMOUNT}))?"
_MINOR = _any(row["minor"] for row in _CURRENCIES.values() if row["minor"])


def _money(found: Found) -> str:
    parts = found.groupdict()
    # 500/= is in rupees.
    currency = _CURRENCIES.get(parts["currency"], _CURRENCIES["LKR"])
    scale = parts["scale"] or parts.get("scale_ahead")
    name = _ahead(currency["said"], found)
    whole, _, cents = found["start"].partition(".")
    if scale:
        return f"{name}{_MONEY_SCALES[scale]} {_amounts(found)}"
    if parts.get("cents"):
        return joined(name + _amounts(found), f"{found['minor']} {number(found['cents'])}")
    if found["end"]:
        start, end = (number(amount.removesuffix(".00")) for amount in found.group("start", "end"))
        return name + _span(start, end, found)
    if len(cents) != 2 or (whole == "0" and not currency["minor"]):
        return name + _amounts(found)
    if not int(cents):
        return name + number(whole)
    return (
        f"{currency['minor']} {number(cents)}"
        if whole == "0"
        else name + joined(number(whole), number(cents))
    )


_MONEY_SCALE = _any(_MONEY_SCALES)
_rule(
    rf"(?:{_WORD_START}|(?=\W))(?P<currency>{_CURRENCY}) ?(?:(?P<scale_ahead>{_MONEY_SCALE}) ?)?{_AMOUNTS}"
    rf"(?:/[=-]| ?(?P<scale>{_MONEY_SCALE}){_WORD_END}| (?P<minor>{_MINOR}) (?P<cents>\d\d?)(?![.,]?\d))?"
)(_money)
# A sign after the amount. An amount that follows it has been read by now.
_rule(
    rf"{_AMOUNTS}(?: ?(?P<scale>{_any(_SCALES)}))? ?(?P<currency>/[=-]|[$£€¥₹]|"
    rf"{_any(filter(str.isupper, _CURRENCIES))}{_LATIN_END})"
)(_money)


@_rule(
    rf"(?P<start>{_SIGN}{_AMOUNT})(?:(?: ?(?P<first>{_any(_UNITS)}))?{_DASH}(?P<end>{_AMOUNT}))?"
    rf" ?(?:(?P<unit>{_any(_UNITS | _SCALES)})(?![{LATIN}\d])"
    # In running text, a unit in Sinhala belongs to the number after it.
    rf"|(?P<said>{_any(_UNITS.values())})(?=[.,;)]|$))"
)
def _measure(found: Found) -> str | None:
    if found["first"] not in (None, found["unit"]):
        return None
    return _ahead(found["said"] or (_UNITS | _SCALES)[found["unit"]], found) + _amounts(found)


@_rule(rf"({_SIGN}{_AMOUNT})(?:[e^]([-+−]?\d{{1,3}})(?![\d{LATIN}])|(⁻?[⁰¹²³⁴-⁹]{{1,3}}))")
def _power(found: Found) -> str:
    return (
        f"{number(found[1])} {WORDS['power']} {number(found[2] or unicodedata.normalize('NFKC', found[3]))}"
    )


@_rule(rf"(?<![\d.,])({_SIGN}\d{{1,3}} )?({_SIGN}{_AMOUNT})/({_AMOUNT})")
def _fraction(found: Found) -> str:
    if re.fullmatch(_YEAR, found[2]) and found[3] in (
        str(int(found[2]) + 1),
        f"{(int(found[2]) + 1) % 100:02}",
    ):
        return f"{number(found[1].strip()) + ' ' if found[1] else ''}{number(found[2])} {number(found[3])}"
    words = f"{number(found[2])} {WORDS['over']} {number(found[3])}"
    return f"{number(found[1].strip())}{WORDS['and']}, {words}" if found[1] else words


@_rule(rf"(?<![.,])({_SIGN}{_AMOUNT})({_DASH}|:)({_AMOUNT})", counts=True)
def _range_or_score(found: Found) -> str:
    first, second = (float(found[n].replace(",", "").replace("−", "-")[:20]) for n in (1, 3))
    is_years = re.fullmatch(_YEAR, found[1]) and len(found[3]) == 2
    # 0-2 is a game that was lost, and 0-5 the ages of children.
    rises = first < second and (first != 0 or second >= 5)
    if found[2] != ":" and (is_years or rises):
        return _span(number(found[1]), number(found[3]), found)
    return f"{number(found[1])}{WORDS['against']} {number(found[3])}"


@_rule(rf"({_AMOUNT})(?:st|nd|rd|th){_LATIN_END}")
def _english_ordinal(found: Found) -> str:
    return f"{ordinal_stem(number(found[1]))} {WORDS['th']}"


@_rule(rf"((?:\+(?=\d)|{_SIGN})(?:{_AMOUNT}|(?<!\S)\.\d++))", counts=True)
def _cardinal(found: Found) -> str:
    return number(found[1])


def _as_ascii(found: Found) -> str:
    if found[0].isdecimal():
        return str(int(found[0]))
    gap = " " if found.string[found.start() - 1 : found.start()].isdecimal() else ""
    return gap + unicodedata.normalize("NFKC", found[0]).replace("\u2044", "/")


def read_numerals(text: str) -> str:
    text = re.sub(r"(?![0-9])\d|[¼-¾⅐-⅞]", _as_ascii, text)
    text = re.sub(r"(?<=\d)[\xa0\u2009\u202f]|[\xa0\u2009\u202f](?=\d)", " ", text)
    text = _roman_ordinals(lambda found: str(_ROMAN.index(found[0]) + 1), text)
    text = re.sub(r"(?<=\d) ?([+×x=]) ?(?=\d)", lambda found: f" {WORDS[_OPERATORS[found[1]]]} ", text)
    for rule in _RULES:
        if not _has_digit(text):
            break
        text = rule.pattern.sub(rule, text)
    return text
