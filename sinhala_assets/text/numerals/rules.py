"""What the rules for numbers share: patterns, tests of their context, and case endings.

Every pattern starts where a number starts and is bounded after it, which keeps the time linear.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from sinhala_assets.text.numbers import cardinal, ordinal_stem, stem
from sinhala_assets.text.tokens import LATIN, LETTER, WORD_END, WORD_START
from sinhala_assets.text.wordlists import WORDS, any_of, any_word, word_table

Found = re.Match[str]

_ENDINGS = {row["written"]: row["said"] for row in word_table("endings")}
DASH = " ?[-–—~] ?"
YEAR = r"[12]\d{3}"
_ORDINAL = any_word("ordinal")
_TAIL = rf"(?: ?(?P<ending>{any_of(_ENDINGS)})(?P<particles>{any_word('particle')}{{0,2}})(?![{LETTER}]))?"
is_ordinal = re.compile(
    rf"(?:{_ORDINAL}|[- ]{_ORDINAL}{WORD_END})(?! {any_word('not ordinal')}{WORD_END})"
).match
is_counted = re.compile(rf" ?{any_word('counted')}{WORD_END}").match
_compiled = cache(re.compile)
_is_in_word = re.compile(rf"[{LETTER}{LATIN}\d]").match
_is_a_sign = re.compile("[\u0dca-\u0ddf]").match


def follows(found: Found, words: str) -> bool:
    """Says whether a match comes straight after a word that fits the pattern `words`."""
    pattern = _compiled(rf"{WORD_START}(?:{words})[ :-]{{0,3}}$")
    return bool(pattern.search(found.string, max(0, found.start() - 40), found.start()))


def precedes(found: Found, words: str) -> bool:
    """Says whether a match comes straight before a word that fits the pattern `words`."""
    return bool(_compiled(rf" ?(?:{words}){WORD_END}").match(found.string, found.end()))


def follows_a_code_word(found: Found) -> bool:
    """Says whether the words before a number make it a code, as "phone number" does."""
    return follows(found, f"{any_word('code before')}(?: {any_word('number before')})?")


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
    """Adds a space to the words that replace a match, wherever they would touch another word."""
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
    """Returns a unit to put before a number, or '' if the writer has put it there too."""
    return "" if found.string.endswith(f"{words} ", 0, found.start()) else f"{words} "


def year_of(digits: str) -> str:
    """Reads a year with the ending that a month follows."""
    return cardinal(int(digits)) + WORDS["of"]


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
