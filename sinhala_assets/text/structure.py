"""Finds the structure of a written text before any word is read: its paragraphs, lines and sentences."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.markup import (
    LINE_END,
    html_as_lines,
    without_heading_marks,
    without_hidden,
    without_inline_markup,
)
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.tokens import LATIN, LETTER
from sinhala_assets.text.wordlists import any_of, any_word, context, readings

# Seconds of silence before a sentence.
SENTENCE_PAUSE = 0.3
LINE_PAUSE = 0.5
PARAGRAPH_PAUSE = 0.8
LINE_BREAK = re.compile("\r\n|[\n\r\u2028\u2029]")
_STOPS = ".!?…෴।"
_CLOSERS = "”’)\\]"
_SYLLABLE = "[\u0d85-\u0dc6](?:\u0dca\u200d[රය])?[\u0dcf-\u0ddf\u0dca\u0d82]?"
_OPEN_SYLLABLE = f"(?!{any_word('closing')}\\.){_SYLLABLE}"
_INITIALS = [*readings("letters", "said"), *readings("letters", "also")]
_SHORT = [*readings("abbreviations"), *readings("money"), *readings("scales", "after money"), "sq.", "cu."]
_DOTTED = [
    *(written for written in _SHORT if "." in written),
    *(written[:-1] for written in readings("abbreviations") if written[-1] == "." and "." in written[:-1]),
    *(f"{word}." for word in (*context("title"), *_INITIALS) if word not in context("closing")),
]
# These dots end no sentence: known short forms, initials, a run of syllables, a date, an item's number.
_SHORT_FORMS = re.compile(
    rf"(?<![{LETTER}{LATIN}])(?:(?:{any_of(_INITIALS)}\. ?){{2,8}}|"
    rf"{any_of(_DOTTED).replace(re.escape('.'), '[.] ?')}|"
    rf"(?<!\d)[A-Z]\.|[ap]\.m\.(?= ?ට| සිට| දක්වා)"
    rf"|(?:{_OPEN_SYLLABLE}\. ?){{2,8}})|(?<![\d.])\d{{1,4}}\. ?\d\d?\. ?(?=\d)|^\d{{1,3}}(?:-\d\d?)?\."
)
_ENDS = re.compile(f"\"|[{_STOPS}]++[{_CLOSERS}]*+(?:'(?![{LETTER}]))?")
_is_latin = re.compile(f"[{LATIN}\\d]").match
_may_start = re.compile("[^,;:/.!?)-]").match
_is_closed = re.compile(f"[{_STOPS}][\"'{_CLOSERS}*_]*(?:\\[[^]]*])*\\s*$").search
_bullet = re.compile(r"\s*+[-*+•●▪◦·–—] ").match
_numbered = re.compile(r"\s*+(?:\(?\d{1,2}[.)]|\([^()]{1,3}\)|\|) ?(?!\d)").match
# A line this near to the widest had no room for the next word. Verse is narrower than prose.
_FULL = 0.9
_NARROWEST = 16
_PROSE_WIDTH = 60


class Sentence(NamedTuple):
    """`text` is as it is written, without markup. `line` is where its unwrapped line starts."""

    line: int
    text: str
    pause: float


def shown_lines(text: str) -> list[list[str]]:
    """Returns, for each line of a text, the lines that a browser would make of it. Most make one."""
    return [html_as_lines(line) for line in LINE_BREAK.split(without_hidden(text))]


def sentences_of(text: str, lexicon: Lexicon | None = None) -> Iterator[Sentence]:
    """Splits a text into sentences, without its markup."""
    return sentences_in(list(enumerate((line for own in shown_lines(text) for line in own), 1)), lexicon)


def sentences_in(lines: list[tuple[int, str]], lexicon: Lexicon | None = None) -> Iterator[Sentence]:
    """Takes numbered lines. A line that is absent, or has no letter or digit, parts two paragraphs."""
    pause = 0.0
    for paragraph in paragraphs_of(lines):
        for group in wrapped_groups([line for _, line in paragraph]):
            number = paragraph[group.start][0]
            line = " ".join(paragraph[at][1] for at in group)
            for sentence in split_sentences(" ".join(plain_line(line).split()), lexicon):
                if any(map(str.isalnum, sentence)):
                    yield Sentence(number, sentence.strip(), pause)
                    pause = SENTENCE_PAUSE
            pause = pause and max(pause, PARAGRAPH_PAUSE if without_heading_marks(line) else LINE_PAUSE)
        pause = pause and PARAGRAPH_PAUSE


def bullet_of(line: str) -> str:
    """Returns the mark with which a list item starts, if it has one."""
    found = _bullet(line)
    return found[0] if found else ""


def plain_line(line: str) -> str:
    """Removes a line's markup: a heading's marks, a bullet, a table's bars, and all that is inline."""
    line = without_heading_marks(line) or line.removeprefix(bullet_of(line))
    plain = without_inline_markup(" ".join(html_as_lines(without_hidden(line))).replace(LINE_END, ""))
    # An entity may have stood for a joiner.
    plain = normalize(plain) if "&" in line else plain
    is_a_row = plain.lstrip().startswith("|")
    return ", ".join(filter(None, map(str.strip, plain.split("|")))) if is_a_row else plain


def paragraphs_of(lines: Iterable[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    """Groups numbered lines into paragraphs."""
    paragraph: list[tuple[int, str]] = []
    for number, line in lines:
        if any(map(str.isalnum, line)):
            if paragraph and number > paragraph[-1][0] + 1:
                yield paragraph
                paragraph = []
            paragraph.append((number, line))
        elif paragraph and LINE_END in line and paragraph[-1][0] == number - 1:
            paragraph[-1] = number, paragraph[-1][1] + LINE_END
    yield from [paragraph] if paragraph else []


def wrapped_groups(lines: list[str]) -> list[range]:
    """Groups the lines that were one before their paragraph was wrapped. Verse and lists stay apart."""
    width = max(map(len, lines))
    ends = [line.rstrip()[-40:] for line in lines]
    is_list = [sum(map(bool, map(marked, lines))) > 1 or marked(lines[0]) for marked in (_bullet, _numbered)]
    may_join = [
        not (LINE_END in line or without_heading_marks(line) or without_heading_marks(following))
        and not ((is_list[0] and _bullet(following)) or (is_list[1] and _numbered(following)))
        for line, following in pairwise(lines)
    ]
    is_full = [
        len(line.rstrip()) + 1 + len(following.split()[0]) > _FULL * width
        for line, following in pairwise(lines)
    ]
    is_open = [not _is_closed(end) or bool(_ends_in_a_short_form(end)) for end in ends]
    # Only a line that stops inside a sentence shows how the text was broken.
    evidence = [full for full, *both in zip(is_full, may_join, is_open, strict=False) if all(both)]
    last = [end.rstrip(",;.!? ")[-2:] for end in ends]
    alike = (last[max(0, at - 1) : at + 2].count(own) for at, own in enumerate(last))
    rhymes = len(lines) > 3 and min(alike) > 1
    has_commas = len(lines) > 2 and all(end.endswith(",") for end in ends[:-1])
    is_verse = width < _PROSE_WIDTH and (rhymes or has_commas)
    is_wrapped = width >= _NARROWEST and sum(evidence) > len(evidence) * 0.6 and not is_verse
    joins = [is_wrapped and full and may for full, may in zip(is_full, may_join, strict=True)]
    groups = []
    for start, end in pairwise([0, *(at for at, join in enumerate(joins, 1) if not join), len(lines)]):
        counts = (len(split_sentences(line)) for line in lines[start:end])
        is_prose = not is_open[end - 1] or (width >= _PROSE_WIDTH and any(count > 1 for count in counts))
        groups += [range(start, end)] if is_prose else [range(at, at + 1) for at in range(start, end)]
    return groups


def _ends_in_a_short_form(end: str) -> bool:
    return any(found.end() == len(end) and not found[0][0].isdigit() for found in _SHORT_FORMS.finditer(end))


def split_sentences(line: str, lexicon: Lexicon | None = None) -> list[str]:
    """Cuts a line into pieces that join to it again. A space after a full stop makes no difference."""
    short = [found.span() for found in _SHORT_FORMS.finditer(line)]
    short += lexicon.dotted_spans(line) if lexicon else []
    inside = {at for start, end in short for at in range(start, end)}
    ends: list[int] = []
    is_quoted = False
    length = len(line.rstrip())
    for found in _ENDS.finditer(line):
        start, end = found.span()
        if found[0] == '"':
            if is_quoted and ends and ends[-1] == start:
                ends[-1] = end
            is_quoted = not is_quoted
        elif start not in inside or found[0][0] != ".":
            before = line[start - 1 : start]
            after = line[end : end + 1]
            # Between digits and Latin letters, a dot belongs to a number or an address.
            is_inner = (_is_latin(before) or before in " ") and _is_latin(after) and len(found[0]) == 1
            if not is_inner and start and _may_start(after):
                ends.append(end)
    cuts = [0, *(end for end in ends if end < length), len(line)]
    return [line[start:end] for start, end in pairwise(cuts)]
