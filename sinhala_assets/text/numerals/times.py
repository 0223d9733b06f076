"""Dates and times."""

import re

from sinhala_assets.text.numbers import cardinal, joined, stem
from sinhala_assets.text.numerals.rules import (
    DASH,
    YEAR,
    Found,
    Rules,
    follows,
    precedes,
    range_of,
    unit_ahead,
    year_of,
)
from sinhala_assets.text.numerals.units import CURRENCY, MEASURES, SCALES, UNITS
from sinhala_assets.text.tokens import LATIN_END, LETTER, WORD_END, WORD_START
from sinhala_assets.text.wordlists import WORDS, any_of, any_word, context, word_table

MONTHS = {int(row["number"]): row["spellings"].split() for row in word_table("months")}
MONTH_NAME = any_of(name for names in MONTHS.values() for name in names)
CLOCK = r"(?<![\d.:])(?:[01]?\d|2[0-4])(?:[.:][0-5]\d){0,2}+(?![.:]?\d)"
TIME_OF_DAY = any_word("time of day")
MINUTES = tuple(f"{word} " for word in context("duration"))
RULES = Rules()


def _day(year: str, month: str, day: str) -> str | None:
    if len(day) == 4:
        year, day = day, year
        if int(month) > 12:
            month, day = day, month
    # 12.05.24 could be of 2012 or of 2024.
    if int(year) <= 31 or len(year) == 3 or int(month) not in MONTHS or not 1 <= int(day) <= 31:
        return None
    return f"{year_of(year)} {MONTHS[int(month)][0]} {cardinal(int(day))}"


_DOTTED_DATE = r"(\d{1,4})[./](\d\d?)[./](\d{1,4})"


@RULES.add(rf"(?<![\d./-]){_DOTTED_DATE}{DASH}{_DOTTED_DATE}(?![./]?\d)")
def _dates(found: Found) -> str | None:
    start = _day(*found.group(1, 2, 3))
    end = _day(*found.group(4, 5, 6))
    return range_of(start, end, found) if start and end else None


@RULES.add(r"(?<![\d./-])(\d{1,4})([./-]) ?(\d\d?)\2 ?(\d{1,4})(?!\2?\d)", counts=True)
def _date(found: Found) -> str | None:
    year, month, day = found.group(1, 3, 4)
    # With dots alone, 12.05.24 may as well be a section of a law.
    is_day_first = len(day) == 2 and len(year) <= 2 and int(year) <= 31
    if is_day_first and (found[2] != "." or precedes(found, any_word("date after"))):
        day = f"{20 if int(day) < 50 else 19}{day}"
    return _day(year, month, day)


@RULES.add(rf"(?<![\d.,/-])({YEAR}|\d\d?),? ({MONTH_NAME}){WORD_END}(?=( \d)?)")
def _year_and_month(found: Found) -> str | None:
    precedes_a_year = re.match(r" \d{4}", found.string[found.end() : found.end() + 5])
    is_a_day = int(found[1]) <= 31 and (not found[3] or precedes_a_year)
    return None if is_a_day else f"{year_of(found[1])} {found[2]}"


@RULES.add(rf"({MONTH_NAME}) (\d\d?), ?({YEAR}|\d\d(?! ?[{LETTER}]))(?![.,]?\d)")
def _month_day_year(found: Found) -> str | None:
    if len(found[3]) == 2 and int(found[3]) <= 31:
        return None
    year = cardinal(int(found[3])) if found["ending"] else year_of(found[3])
    return f"{found[1]} {cardinal(int(found[2]))} {year}"


def _time(written: str, with_period: bool = False) -> str:
    hours, minutes, seconds = map(int, [*re.split("[.:]", written), 0, 0][:3])
    parts = [cardinal(hours % 12 or 12)]
    parts += [cardinal(minutes)] if minutes else []
    parts += [f"{WORDS['seconds']} {cardinal(seconds)}"] if seconds else []
    period = f"{WORDS['afternoon' if hours >= 12 else 'morning']} " if with_period else ""
    return period + joined(*parts)


@RULES.add(rf"({CLOCK}) ?([ap])\.?m{LATIN_END}(?:\.(?= ?[{LETTER}]))?|({CLOCK}) ?([AP])\.?M{LATIN_END}")
def _time_in_english(found: Found) -> str:
    period = WORDS["morning" if (found[2] or found[4]) in "aA" else "afternoon"]
    return unit_ahead(period, found) + _time(found[1] or found[3])


@RULES.add(rf"{WORD_START}({TIME_OF_DAY}) ?({CLOCK})(?:({DASH}| {WORDS['from']} )({CLOCK}))?")
def _time_of_day(found: Found) -> str | None:
    if not found[4]:
        # A lone number may count something: රාත්‍රී 14ක් is fourteen nights.
        return None if found[2].isdigit() else f"{found[1]} {_time(found[2])}"
    if found[3].strip() == WORDS["from"]:
        return f"{found[1]} {_time(found[2])}{WORDS['of']}{found[3]}{_time(found[4])}"
    return f"{found[1]} {range_of(_time(found[2]), _time(found[4]), found)}"


@RULES.add(rf"({CLOCK}) ({WORDS['morning']}|{WORDS['afternoon']}){WORD_END}")
def _time_then_period(found: Found) -> str | None:
    return None if found[1].isdigit() else f"{found[2]} {_time(found[1])}"


_COLON_CLOCK = r"(?<![\d:])(?:[01]?\d|2[0-4])(?::[0-5]\d){1,2}(?!:?\d)"


@RULES.add(rf"({_COLON_CLOCK})(?:{DASH}({_COLON_CLOCK}))?")
def _time_with_colon(found: Found) -> str:
    follows_minutes = found.string.endswith(MINUTES, 0, found.start())
    if not found[2] and (follows_minutes or found["ending"] == "ක්"):
        return joined(*(cardinal(int(part)) for part in found[1].split(":")))
    return range_of(_clock(found[1]), _clock(found[2]), found) if found[2] else _clock(found[1])


def _clock(time: str) -> str:
    """8:30 may be the evening's; 08:30 and 20:30 leave no doubt."""
    return _time(time, time[0] == "0" or int(re.split("[.:]", time)[0]) >= 12)


_DOTTED_CLOCK = r"(?<![\d.,])(?:[01]?\d|2[0-4])\.[0-5]\d(?![.,]?\d)"


@RULES.add(
    rf"({_DOTTED_CLOCK})(?:({DASH}| ?{WORDS['from']} | ?{WORDS['both']} )({_DOTTED_CLOCK}))?"
    rf"(?! ?{any_of(UNITS | SCALES)}{LATIN_END})"
)
def _time_by_its_context(found: Found) -> str | None:
    """A decimal takes ක before its ending, as in 10.30කට, and a time does not."""
    if follows(found, MEASURES) or follows(found, CURRENCY) or (found["ending"] or "").startswith("ක"):
        return None
    if not found[3]:
        is_a_time = (
            found["ending"] in ("ට", "සිට", "යේ", "යට", "යෙන්")
            or follows(found, any_word("time before"))
            or precedes(found, f"(?:වන )?{any_word('time after')}")
        )
        return _clock(found[1]) if is_a_time and not precedes(found, any_word("compared")) else None
    if not all(int(time[-2:]) % 15 == 0 and float(time) >= 1 for time in found.group(1, 3)):
        return None
    start, end = map(_clock, found.group(1, 3))
    if found[2].strip() == WORDS["both"]:
        return f"{start}{WORDS['both']} {end}"
    if WORDS["from"] in found[2]:
        return f"{start}{WORDS['of']} {WORDS['from']} {end}"
    return range_of(start, end, found)


@RULES.add(rf"(?<![\d.,])([12]\d\d0)'?s{LATIN_END}")
def _decade(found: Found) -> str:
    return f"{stem(cardinal(int(found[1])))} {WORDS['decade']}"
