"""The decisions of the review page: their file, and which rows of a corpus they are about.

A decision knows its clip by three things: its place, its sound and its text. Any two find it again, so it
survives a move, a new encoding or a new cut, and never passes to another batch's clip of the same name.
"""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sinhala_assets.audio.prepare import span_of
from sinhala_assets.corpus.clip_index import bare
from sinhala_assets.corpus.long_recordings import UNSCRIPTED
from sinhala_assets.corpus.utterance import Choice, Utterance, kind_of
from sinhala_assets.errors import UserError, printable
from sinhala_assets.sheets import unescaped, write_csv
from sinhala_assets.store import Store
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.tokens import SINHALA, looked_up

_MOST_BYTES, MOST_CHARACTERS = 128 << 20, 2000
_FIX = "Correct or delete that line"


class Review(NamedTuple):
    """`correction` is empty if the transcript's `text` stands. `sound` is the start of the clip's hash."""

    decision: Choice
    id: str
    correction: str
    text: str
    clip: str
    start: float | None
    end: float | None
    line: int
    sound: str


def review_of(row: Any, store: Store, decision: Choice, correction: str) -> Review:
    """`row` is of the audit's table, with its transcript's own text."""
    return Review(
        decision, row.id, correction, _plain(row.text), row.clip, *span_of(row), row.line, _sound(row, store)
    )


def _plain(text: str) -> str:
    return " ".join(text.split())[:MOST_CHARACTERS].rstrip()


def _sound(row: Any, store: Store) -> str:
    path = Path(row.audio if span_of(row)[0] is None else row.clip)
    # With a letter first, a spreadsheet does not take it for a number.
    return f"s{store.digest(path)[:16]}" if path.is_file() else ""


def write_reviews(store: Store, reviews: Iterable[Review]) -> None:
    write_csv(store.decisions, Review._fields, reviews)


def read_reviews(store: Store) -> list[Review]:
    """Also reads the file as a spreadsheet saves it again."""
    if not (path := store.decisions).exists():
        return []
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(path, "is over the limit of 128 MiB", "Move it away")
    # A spreadsheet that saves in a code page drops the BOM, and writes a question mark for each letter.
    if (raw := path.read_bytes()).isascii() and b"???" in raw:
        raise UserError(
            path, "lost its Sinhala when it was saved", "Put back a copy, and save it only as UTF-8"
        )
    lines = list(read_lines(path))
    for at, (_, line) in enumerate(lines):
        for separator in ",;\t|":
            header = [cell.strip(' "').lower() for cell in line.split(separator)]
            if set(Review._fields) <= set(header):
                return list(_parse(path, lines[at + 1 :], header, separator))
    if lines:
        raise UserError(
            path, f"has no header with {', '.join(Review._fields)}", "Put it back, or move the file away"
        )
    return []


def _parse(path: Path, lines: list[tuple[int, str]], header: list[str], separator: str) -> Iterator[Review]:
    for number, line in lines:
        try:
            cells = next(csv.reader([line], delimiter=separator, strict=True))
            if not any(cells := [unescaped(cell.strip()) for cell in cells]) or cells[0].startswith("#"):
                continue
            if len(cells) < len(header) or any(cells[len(header) :]):
                raise ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
            review = _review_in(dict(zip(header, cells, strict=False)))
        except (ValueError, csv.Error) as error:
            raise UserError(
                path, f"line {number} is no decision: {printable(str(error), 100)}", _FIX
            ) from None
        yield review


def _review_in(row: dict[str, str]) -> Review:
    if (word := row["decision"].lower()) not in ("keep", "drop"):
        raise ValueError(f"'{word}' is neither keep nor drop")
    for key in ("start", "end", "line"):
        if not re.fullmatch(r"([0-9]{1,9}([.,][0-9]+)?(e-[0-9]+)?)?", row[key]):
            raise ValueError(f"its {key} is '{row[key]}', and not a number")
    start, end, line = (
        float(row[key].replace(",", ".")) if row[key] else None for key in ("start", "end", "line")
    )
    texts = _plain(row["correction"]), _plain(row["text"])
    return Review(Choice(word), row["id"], *texts, row["clip"], start, end, int(line or 0), row["sound"])


class RowFinder:
    """Finds the rows that a decision is about. They are utterances or rows of the audit's table."""

    def __init__(self, rows: Sequence[Any], store: Store) -> None:
        self._rows, self._texts = rows, [_plain(row.text) for row in rows]
        self._sound_at: Callable[[int], str] = cache(lambda at: _sound(rows[at], store))
        self._by_id: dict[str, list[int]] = defaultdict(list)
        self._by_text: dict[str, list[int]] = defaultdict(list)
        for at, row in enumerate(rows):
            if row.audio:
                self._by_id[row.id].append(at)
                self._by_text[self._texts[at]].append(at)

    def find(self, review: Review) -> list[int]:
        """Only a drop outlasts an edit of the transcript, since the others are about the old text."""
        named, written = self._by_id.get(review.id, []), self._by_text.get(review.text, [])
        found = (
            [at for at in named if self._texts[at] == review.text and self._is_there(review, at)]
            or [at for at in written if review.start is not None and self._is_there(review, at)]
            or [at for at in named if self._texts[at] == review.text and self._sounds_like(review, at)]
            or [at for at in written if self._sounds_like(review, at)]
        )
        if not found and review.decision == Choice.DROP:
            found = [at for at in named if self._is_there(review, at) and self._sounds_like(review, at)]
        # A row may be in its transcript twice.
        return [at for at in found if self._rows[at].line == review.line] or found

    def _is_there(self, review: Review, at: int) -> bool:
        return bare(self._rows[at].clip) == bare(review.clip) and self._overlaps(review, at)

    def _sounds_like(self, review: Review, at: int) -> bool:
        return self._overlaps(review, at) and bool(review.sound) and self._sound_at(at) == review.sound

    def _overlaps(self, review: Review, at: int) -> bool:
        start, end = span_of(self._rows[at])
        if start is None or review.start is None:
            return start is review.start
        ends = end or math.inf, review.end or math.inf
        return min(ends) - max(start, review.start) >= (max(ends) - min(start, review.start)) / 2


def apply_reviews(rows: list[Utterance], store: Store) -> None:
    """Gives rows their decisions and corrected texts, before they are heard. The last decision wins."""
    finder = RowFinder(rows, store) if (reviews := read_reviews(store)) else None
    for at, review in {at: one for one in reviews if finder for at in finder.find(one)}.items():
        row = rows[at]
        row.decision = review.decision
        if review.correction:
            row.corrected_from, row.text = row.text, review.correction
            if kind_of(row.reason) == UNSCRIPTED:
                row.status, row.reason = "kept", ""


def tokens_of_corrections(store: Store) -> list[str]:
    """The tokens of the corrected texts, but for Sinhala letters, which every vocab that we build has."""
    texts = "".join(review.correction for review in read_reviews(store))
    return sorted(set(looked_up(normalize(texts))).difference(SINHALA, " "))
