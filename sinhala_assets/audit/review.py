"""Places each decision of the review page on the rows that it is about: one take, with one text.

A decision knows its clip by three things: its place, its take and its text. Any two with the take among them
find it again, so it survives a move, a new encoding or a new cut. It never passes to a new take.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from sinhala_assets.audio.clips import clip_of, span_of
from sinhala_assets.audio.io import LONGEST, ClipError, read_clip
from sinhala_assets.audio.takes import Fingerprint, fingerprint_of, is_same_take
from sinhala_assets.audit.decision_file import Review, plain, read_reviews
from sinhala_assets.files import replacing, sha256_json, stamp
from sinhala_assets.segments.clip_index import clip_stem
from sinhala_assets.store import Store
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.tokens import SINHALA, f5_tokens
from sinhala_assets.transcripts.utterance import Choice, Utterance
from sinhala_assets.verdicts import Reason, Status

# The first letter of a decision's `sound`. Its clip is the only one, or a copy of another row's clip, or its
# row repeats an earlier row. With a letter first, a spreadsheet does not take the hash for a number.
_SINGLE = "s"
_COPY = "c"
_REPEAT = "r"
# A recording that was cleaned may be cut a little elsewhere.
_MARGIN_SECONDS = 1


class Placement(NamedTuple):
    """The `rows` that a decision holds for, and those that were `recorded_again` since."""

    rows: list[int]
    recorded_again: list[int]


class RowFinder:
    """The one way to place a decision. The rows are utterances, or rows of an audit's table."""

    def __init__(self, rows: Sequence[Any], store: Store) -> None:
        self._rows = rows
        self._store = store
        self._texts = [*map(_own_text, rows)]
        self._hashes: dict[Path, tuple[object, str]] = {}
        self._by_id: dict[str, list[int]] = defaultdict(list)
        self._by_text: dict[str, list[int]] = defaultdict(list)
        for at in sorted(range(len(rows)), key=lambda at: rows[at].line):
            if rows[at].audio:
                self._by_id[_plain_id(rows[at].id)].append(at)
                self._by_text[self._texts[at]].append(at)

    def review_of(self, at: int, decision: Choice, correction: str) -> Review:
        """Describes a row so that it can be found again, and remembers its take."""
        row = self._rows[at]
        start, end = span_of(row)
        sound = self._sound_at(at)
        review = Review(decision, row.id, correction, self._texts[at], row.clip, start, end, row.line, sound)
        self.remember_take(review, at)
        return review

    def find(self, review: Review) -> Placement:
        """Returns the rows that a decision is about."""
        named = self._by_id.get(_plain_id(review.id), [])
        written = self._by_text.get(review.text, [])
        same = [at for at in named if self._texts[at] == review.text]
        # A new cut has another id.
        there = [at for at in (same if review.start is None else written) if self._is_there(review, at)]
        found = [at for at in there if self._is_its_take(review, at)]
        found = found or self._moved(review, same) or self._moved(review, written)
        # Only a drop outlasts an edit of the transcript, since the others are about the old text.
        if not found and review.decision == Choice.DROP:
            found = [at for at in named if self._is_there(review, at) and self._has_its_bytes(review, at)]
        if review.sound.startswith(_REPEAT):
            return Placement(found[1:], [])
        on_its_line = [at for at in found if self._rows[at].line == review.line]
        return Placement(on_its_line or found, [at for at in there if at not in found])

    def remember_take(self, review: Review, at: int) -> None:
        """Keeps a fingerprint of a row's clip as the decision's take, unless there is one."""
        path = self._take_of(review)
        if review.sound and not path.exists():
            # An unusable clip leaves an empty file, which no usable one is the same take as.
            with replacing(path) as file, suppress(ClipError):
                frames, harmonics = fingerprint_of(*clip_of(self._rows[at]))
                np.savez(file, frames=frames, harmonics=harmonics.astype(np.float16))

    def _sound_at(self, at: int) -> str:
        row = self._rows[at]
        same_text = self._by_text[self._texts[at]]
        alike = [other for other in same_text if span_of(self._rows[other]) == span_of(row)]
        twins = [other for other in alike if self._hash_at(other) == self._hash_at(at)]
        same_file = [other for other in twins if self._rows[other].clip == row.clip]
        kind = _REPEAT if same_file.index(at) else _COPY if len(twins) > len(same_file) else _SINGLE
        return self._hash_at(at) and kind + self._hash_at(at)

    def _hash_at(self, at: int) -> str:
        row = self._rows[at]
        path = Path(row.audio if span_of(row)[0] is None else row.clip)
        now = stamp(path)
        if path not in self._hashes or self._hashes[path][0] != now:
            self._hashes[path] = now, self._store.digest(path)[:16] if path.is_file() else ""
        return self._hashes[path][1]

    def _is_there(self, review: Review, at: int) -> bool:
        return clip_stem(self._rows[at].clip) == clip_stem(review.clip) and self._overlaps(review, at)

    def _has_its_bytes(self, review: Review, at: int) -> bool:
        return bool(review.sound) and self._overlaps(review, at) and self._hash_at(at) == review.sound[1:]

    def _moved(self, review: Review, places: list[int]) -> list[int]:
        found = [at for at in places if self._has_its_bytes(review, at)]
        if review.sound.startswith(_COPY):
            # Only its name and folder tell a copy from its original.
            ending = Path(clip_stem(review.clip)).parts[-2:]
            return [at for at in found if Path(clip_stem(self._rows[at].clip)).parts[-2:] == ending]
        return found

    def _is_its_take(self, review: Review, at: int) -> bool:
        # With nothing to compare, the user's word stands.
        if self._has_its_bytes(review, at) or not (self._hash_at(at) and self._take_of(review).exists()):
            return True
        row = self._rows[at]
        key = [review.sound, review.start, self._hash_at(at), span_of(row)]
        return self._store.cache.remembered("takes", key, bool, lambda: self._sounds_the_same(review, row))

    def _sounds_the_same(self, review: Review, row: Any) -> bool:
        start, end = span_of(row)
        wider = start and max(0, start - _MARGIN_SECONDS), end and end + _MARGIN_SECONDS
        try:
            samples, rate = read_clip(Path(row.audio), LONGEST + 2 * _MARGIN_SECONDS, wider)
            with np.load(self._take_of(review)) as saved:
                earlier = Fingerprint(saved["frames"], saved["harmonics"].astype(np.float32))
        except (ClipError, ValueError, EOFError, BadZipFile):
            return False
        return is_same_take(earlier, samples, rate)

    def _take_of(self, review: Review) -> Path:
        name = sha256_json([review.sound[1:], review.start])[:24]
        return self._store.state / f"review/takes/{name}.npz"

    def _overlaps(self, review: Review, at: int) -> bool:
        start, end = span_of(self._rows[at])
        if start is None or review.start is None:
            return start is review.start
        ends = end or math.inf, review.end or math.inf
        return min(ends) - max(start, review.start) >= (max(ends) - min(start, review.start)) / 2


def _own_text(row: Any) -> str:
    """A table has the transcript's text apart if it was corrected, and NaN there if not."""
    return plain(row.corrected_from if isinstance(row.corrected_from, str) else row.text)


def _plain_id(name: str) -> str:
    """A spreadsheet drops the zeros before a number."""
    return name.lstrip("0")


def apply_reviews(rows: list[Utterance], store: Store) -> None:
    """Gives rows their decisions and corrected texts, before they are heard. The last decision wins."""
    reviews = [review for review in read_reviews(store) if review.decision]
    if not reviews:
        return
    finder = RowFinder(rows, store)
    decided = {}
    for review in reviews:
        for at in finder.find(review).rows:
            decided[at] = review
            # A row that was typed into the file has none yet.
            finder.remember_take(review, at)
    for at, review in decided.items():
        row = rows[at]
        row.decision = review.decision
        if review.correction:
            row.corrected_from = row.text
            row.text = review.correction
            if row.cause == Reason.UNSCRIPTED:
                row.status = Status.KEPT
                row.findings = []


def tokens_of_corrections(store: Store) -> list[str]:
    """Returns the non-Sinhala tokens that corrections add to the vocab."""
    texts = "".join(review.correction for review in read_reviews(store))
    return sorted(set(f5_tokens(normalize(texts))).difference(SINHALA, " "))
