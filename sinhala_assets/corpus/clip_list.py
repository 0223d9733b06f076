"""Reads the user's list of clips to keep and to exclude, and applies it to the audit's rows."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.corpus.clip_index import bare
from sinhala_assets.corpus.utterance import Choice, Utterance
from sinhala_assets.errors import UserError, printable, short_names, some
from sinhala_assets.text.decoding import read_lines

EXCLUDED, DROPPED_IN_REVIEW = BY_THE_USER = "excluded by your list", "dropped in your review"
_WORDS, _JOINING_WORDS = ("keep", "exclude"), ("and", "&", "සහ", "හා")
_MOST_BYTES, _MOST_WORDS_IN_A_NAME = 64 << 20, 8
_HOW = "Write keep or exclude and then the ids of clips. Start a title or a comment with #"
_tokens = re.compile(r"""[^\s,;|"'#]+|#""").finditer
_bullet = re.compile(r"^\s*[-*•]\s+").sub
_colon = re.compile(r"\b(keep|exclude):", re.I).sub


class RowKey(NamedTuple):
    """What a name in the list can refer to: a row's id, its clip, and its transcript."""

    id: str
    clip: str
    file: str

    def paths(self) -> tuple[str, ...]:
        folders = os.path.dirname(self.clip), os.path.dirname(self.file), self.file
        return bare(self.clip), *(f"{folder}/{bare(self.id)}" for folder in folders)


@dataclass(frozen=True)
class Decision:
    line: int
    keep: bool
    name: str


class NameIndex:
    """Finds rows by their id, or by the end of a path to their clip."""

    def __init__(self, rows: Iterable[RowKey]) -> None:
        self.by_last_part: dict[str, list[RowKey]] = defaultdict(list)
        for row in dict.fromkeys(rows):
            for last in {path.rpartition("/")[2] for path in row.paths()}:
                self.by_last_part[last].append(row)
        self._words = [name for name in self.by_last_part if name.isalpha()]

    def find(self, name: str) -> list[RowKey]:
        ending = "/" + bare(name).removeprefix("./").lstrip("/")
        rows = self.by_last_part.get(ending.rpartition("/")[2], []) if ending != "/" else []
        return [row for row in rows if any(f"/{path}".endswith(ending) for path in row.paths())]

    def is_near(self, word: str) -> bool:
        """Says whether a word could be a misspelling of an id that has no digit."""
        return bool(get_close_matches(word, self._words, cutoff=0.8))

    def similar(self, name: str) -> str | None:
        """A name that differs only in case or in leading zeros, which a spreadsheet drops."""
        plain = bare(name).casefold().lstrip("0")
        return next((known for known in self.by_last_part if known.casefold().lstrip("0") == plain), None)


def read_decisions(path: Path, index: NameIndex) -> Iterator[Decision]:
    """Yields one for each name, known or not. The index tells names with spaces from lists and comments."""
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(path, "is over the limit of 64 MiB", _HOW)
    heading, has_begun, has_text = "", False, False
    for number, line in read_lines(path):
        line = _colon(r"\1 ", _bullet("", line))
        names = list(_split(line, index))
        said = [name.lower() for name in names]
        has_text |= bool(names)
        if not names or (not has_begun and _is_a_title(names, index)):
            continue
        has_begun, at = True, next((at for at, word in enumerate(said) if word in _WORDS), None)
        if at is None and not heading:
            raise UserError(path, f"line {number} is no decision: {printable(line.strip(), 60)}", _HOW)
        if at is not None:
            # A line with the word alone decides for the names below it.
            heading = said[at] if len(names) == 1 else ""
        word, start = (heading, 0) if at is None else (said[at], at + 1)
        named, rest = (names[:at], names[start:]) if at else (names[start : start + 1], names[start + 1 :])
        while not at and rest and (_may_be_a_name(rest[0], index) or index.is_near(rest[0])):
            named.append(rest.pop(0))
        if stray := next((name for name in rest if index.find(name)), None):
            raise UserError(
                path, f"line {number} has the id {printable(stray, 60)} in what seems a comment", _HOW
            )
        yield from (Decision(number, word == "keep", name) for name in named)
    if has_text and not has_begun:
        raise UserError(path, "has no decision", _HOW)


def _split(line: str, index: NameIndex) -> Iterator[str]:
    """Yields a line's words up to its comment. Words that together name a row are yielded as one."""
    tokens, at = list(_tokens(line)), 0
    while at < len(tokens):
        spans = (line[tokens[at].start() : last.end()] for last in tokens[at : at + _MOST_WORDS_IN_A_NAME])
        count, word = max(
            ((n, span) for n, span in enumerate(spans, 1) if index.find(span)), default=(0, tokens[at][0])
        )
        if not count and word.startswith(("#", "(", "//")):
            return
        if count or word.lower() not in _JOINING_WORDS:
            yield word
        at += count or 1


def _may_be_a_name(word: str, index: NameIndex) -> bool:
    return bool(index.find(word) or re.search(r"[\d/_\\]", word) or bare(word) != word.strip(":"))


def _is_a_title(words: list[str], index: NameIndex) -> bool:
    """A title or a header names no row, and does not look like a misspelt decision."""
    like_a_decision = get_close_matches(words[0].lower(), _WORDS, cutoff=0.7)
    like_an_id = len(words) <= 2 and any(_may_be_a_name(word, index) and "_" not in word for word in words)
    return not (like_a_decision or like_an_id or any(map(index.find, words)))


def resolve_decisions(path: Path, rows: list[RowKey], earlier: list[RowKey]) -> dict[RowKey, bool]:
    """Says whether to keep each row that the list names. A name that is not exactly one clip's is an error.

    `earlier` are the rows that the list named in past audits, which may be of batches that are not in use.
    """
    index, past = NameIndex([*rows, *earlier]), set(earlier).difference(rows)
    decided: dict[RowKey, bool] = {}
    for decision in read_decisions(path, index):
        named, where = index.find(decision.name), f"line {decision.line}"
        name, present = printable(decision.name, 60), [row for row in named if row not in past]
        if not named:
            hint = (
                f"Write {printable(similar)}" if (similar := index.similar(decision.name)) else "Correct it"
            )
            raise UserError(
                path, f"{where} names {name}, which is no row's id or clip", f"{hint}, or delete it"
            )
        clips = {row.clip: row for row in named if row in present or _is_another_clip(row, present)}
        if len(clips) > 1:
            options = some(
                [
                    *short_names(
                        [row.paths()[1 if row.clip.startswith("/") else 2] for row in clips.values()]
                    ).values()
                ]
            )
            raise UserError(
                path, f"{where} names {name}, which {len(clips)} clips share", f"Write one of {options}"
            )
        for row in present:
            if decided.setdefault(row, decision.keep) != decision.keep:
                raise UserError(
                    path, f"{where} contradicts an earlier line about {name}", "Delete one of them"
                )
    return decided


def _is_another_clip(past: RowKey, present: list[RowKey]) -> bool:
    """A batch that was moved or copied still has the same clips."""
    clips = [row.clip for row in present if row.file != past.file and os.path.isfile(row.clip)]
    return (
        bool(clips) and os.path.isfile(past.clip) and not any(filecmp.cmp(past.clip, clip) for clip in clips)
    )


def apply_decisions(rows: list[Utterance], decided: dict[RowKey, bool]) -> list[str]:
    """Overrules the audit by the list and the review. Of those two, the one that drops a clip wins.

    Returns the rows that cannot be kept.
    """
    ignored = []
    for row in rows:
        listed = decided.get(key_of(row)) if decided else None
        if listed is False or row.decision == Choice.DROP:
            row.status, row.reason = "dropped", EXCLUDED if listed is False else DROPPED_IN_REVIEW
        elif (listed or row.decision) and row.measured.speaking and row.spoken:
            by = "by your list" if listed else "in your review"
            row.status, row.reason = "kept", row.reason and f"kept {by}: {row.reason}"
        if (listed or row.decision == Choice.KEEP) and row.status == "dropped":
            ignored.append(f"{row.id} cannot be kept ({row.reason})")
    return ignored


def is_left_out(row: Utterance, decided: dict[RowKey, bool]) -> bool:
    return row.decision == Choice.DROP or not decided.get(key_of(row), True)


def key_of(row: Utterance) -> RowKey:
    return RowKey(row.id, row.clip, row.file)
