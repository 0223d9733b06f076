"""Reads the user's list of clips to keep and to exclude, and applies it to the audit's rows."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from sinhala_assets.errors import UserError, first_few, printable, short_names
from sinhala_assets.files import log, write_json
from sinhala_assets.records import find_record
from sinhala_assets.segments.clip_index import clip_stem
from sinhala_assets.store import Store
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.transcripts.utterance import Choice, Utterance
from sinhala_assets.verdicts import Finding, Reason, Status

_NAMED_EARLIER = "corpus/decided.json"
_WORDS = ("keep", "exclude")
_JOINING_WORDS = ("and", "&", "සහ", "හා")
_MOST_BYTES = 64 << 20
_MOST_WORDS_IN_A_NAME = 8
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
        """Returns the paths whose endings name the row."""
        folders = os.path.dirname(self.clip), os.path.dirname(self.file), self.file
        return clip_stem(self.clip), *(f"{folder}/{clip_stem(self.id)}" for folder in folders)


# Whether to keep each row that the list names.
Listed = dict[RowKey, bool]


@dataclass(frozen=True)
class _Decision:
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
        """Returns every row that a name fits."""
        ending = "/" + clip_stem(name).removeprefix("./").lstrip("/")
        rows = self.by_last_part.get(ending.rpartition("/")[2], []) if ending != "/" else []
        return [row for row in rows if any(f"/{path}".endswith(ending) for path in row.paths())]

    def is_near(self, word: str) -> bool:
        """Says whether a word could be a misspelling of an id that has no digit."""
        return bool(get_close_matches(word, self._words, cutoff=0.8))

    def similar(self, name: str) -> str | None:
        """Finds a name that differs only in case or in leading zeros, which a spreadsheet drops."""
        plain = clip_stem(name).casefold().lstrip("0")
        return next((known for known in self.by_last_part if known.casefold().lstrip("0") == plain), None)


def _read_decisions(path: Path, index: NameIndex) -> Iterator[_Decision]:
    """Yields one for each name, known or not. The index tells names with spaces from lists and comments."""
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(path, "is over the limit of 64 MiB", _HOW)
    heading = ""
    has_begun = False
    has_text = False
    for number, line in read_lines(path):
        line = _colon(r"\1 ", _bullet("", line))
        names = list(_split(line, index))
        said = [name.lower() for name in names]
        has_text |= bool(names)
        if not names or (not has_begun and _is_a_title(names, index)):
            continue
        has_begun = True
        at = next((at for at, word in enumerate(said) if word in _WORDS), None)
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
            cause = f"line {number} has the id {printable(stray, 60)} in what seems a comment"
            raise UserError(path, cause, _HOW)
        yield from (_Decision(number, word == "keep", name) for name in named)
    if has_text and not has_begun:
        raise UserError(path, "has no decision", _HOW)


def _split(line: str, index: NameIndex) -> Iterator[str]:
    """Yields a line's words up to its comment. Words that together name a row are yielded as one."""
    tokens = list(_tokens(line))
    at = 0
    while at < len(tokens):
        spans = (line[tokens[at].start() : last.end()] for last in tokens[at : at + _MOST_WORDS_IN_A_NAME])
        names = [(n, span) for n, span in enumerate(spans, 1) if index.find(span)]
        count, word = max(names, default=(0, tokens[at][0]))
        if not count and word.startswith(("#", "(", "//")):
            return
        if count or word.lower() not in _JOINING_WORDS:
            yield word
        at += count or 1


def _may_be_a_name(word: str, index: NameIndex) -> bool:
    return bool(index.find(word) or re.search(r"[\d/_\\]", word) or clip_stem(word) != word.strip(":"))


def _is_a_title(words: list[str], index: NameIndex) -> bool:
    """A title or a header names no row, and does not look like a misspelt decision."""
    like_a_decision = get_close_matches(words[0].lower(), _WORDS, cutoff=0.7)
    like_an_id = len(words) <= 2 and any(_may_be_a_name(word, index) and "_" not in word for word in words)
    return not (like_a_decision or like_an_id or any(map(index.find, words)))


def read_clip_list(path: Path, rows: list[Utterance], store: Store) -> Listed:
    """Reads what the user's list says of the rows."""
    return resolve_decisions(path, [*map(key_of, rows)], _named_earlier(store))


def _named_earlier(store: Store) -> list[RowKey]:
    return find_record(store.state / _NAMED_EARLIER, list[RowKey]) or []


def remember_listed(store: Store, listed: Listed) -> None:
    """Notes the rows that the list named, so that its names keep their meaning in a new corpus."""
    if listed:
        write_json(store.state / _NAMED_EARLIER, sorted({*_named_earlier(store), *listed}))


def excluded_rows(path: Path, rows: list[RowKey]) -> set[RowKey]:
    """Returns every row that an exclusion may mean. A name that fits none or several is no error here."""
    if not path.exists():
        log.warning("%s is gone, so only the last audit tells which clips are excluded.", path)
        return set()
    index = NameIndex(rows)
    names = [decision.name for decision in _read_decisions(path, index) if not decision.keep]
    return {row for name in names for row in index.find(name)}


def resolve_decisions(path: Path, rows: list[RowKey], earlier: list[RowKey]) -> Listed:
    """Says whether to keep each row that the list names. A name that is not exactly one clip's is an error.

    `earlier` are the rows that the list named in past audits, which may be of batches that are not in use.
    """
    index = NameIndex([*rows, *earlier])
    past = set(earlier).difference(rows)
    decided: Listed = {}
    for decision in _read_decisions(path, index):
        named = index.find(decision.name)
        where = f"line {decision.line}"
        name = printable(decision.name, 60)
        present = [row for row in named if row not in past]
        if not named:
            similar = index.similar(decision.name)
            hint = f"Write {printable(similar)}" if similar else "Correct it"
            cause = f"{where} names {name}, which is no row's id or clip"
            raise UserError(path, cause, f"{hint}, or delete it")
        clips = {row.clip: row for row in named if row in present or _is_another_clip(row, present)}
        if len(clips) > 1:
            paths = [row.paths()[1 if row.clip.startswith("/") else 2] for row in clips.values()]
            options = first_few([*short_names(paths).values()])
            cause = f"{where} names {name}, which {len(clips)} clips share"
            raise UserError(path, cause, f"Write one of {options}")
        for row in present:
            if decided.setdefault(row, decision.keep) != decision.keep:
                cause = f"{where} contradicts an earlier line about {name}"
                raise UserError(path, cause, "Delete one of them")
    return decided


def _is_another_clip(past: RowKey, present: list[RowKey]) -> bool:
    """A batch that was moved or copied still has the same clips."""
    clips = [row.clip for row in present if row.file != past.file and os.path.isfile(row.clip)]
    both_exist = bool(clips) and os.path.isfile(past.clip)
    return both_exist and not any(filecmp.cmp(past.clip, clip) for clip in clips)


def apply_decisions(rows: list[Utterance], listed: Listed) -> list[str]:
    """Overrules the audit by the list and the review. Returns the rows that cannot be kept, in words."""
    ignored = []
    for row in rows:
        in_list = listed.get(key_of(row))
        if is_left_out(row, listed):
            row.status = Status.DROPPED
            row.findings = [Finding(Reason.EXCLUDED if in_list is False else Reason.DROPPED_IN_REVIEW)]
        elif (in_list or row.decision) and row.measured.speaking and row.spoken and row.findings:
            row.status = Status.KEPT
            row.findings = [Finding(Reason.KEPT_BY_LIST if in_list else Reason.KEPT_IN_REVIEW), *row.findings]
        if (in_list or row.decision == Choice.KEEP) and row.is_dropped:
            ignored.append(f"{row.id} cannot be kept ({row.reason})")
    return ignored


def is_left_out(row: Utterance, listed: Listed) -> bool:
    """Says whether the user drops a row. Of the list and the review, the one that drops it wins."""
    return row.decision == Choice.DROP or not listed.get(key_of(row), True)


def key_of(row: Any) -> RowKey:
    """Returns the key of an utterance, or of a row of the audit's table."""
    return RowKey(row.id, row.clip, row.file)
