"""decisions.csv, which people also edit in a spreadsheet, and its copy, which no spreadsheet can damage."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sinhala_assets.errors import UserError, printable
from sinhala_assets.files import log
from sinhala_assets.sheets import unescaped, write_csv
from sinhala_assets.store import Store
from sinhala_assets.text.decoding import decode_lines
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.transcripts.utterance import Choice

MOST_CHARACTERS = 2000
_MOST_BYTES = 128 << 20
_FIX = "Correct or delete that line"


class Review(NamedTuple):
    """`correction` is empty if the transcript's `text` stands. `notes` are the user's own columns.

    `sound` is a letter and the start of the clip's hash. A row that has only notes has no `decision`.
    """

    decision: Choice
    id: str
    correction: str
    text: str
    clip: str
    start: float | None
    end: float | None
    line: int
    sound: str
    notes: Mapping[str, str] = {}


_COLUMNS = Review._fields[:-1]


def plain(text: str) -> str:
    """Returns a text as the file holds it: on one line, and within the limit."""
    return " ".join(text.split())[:MOST_CHARACTERS].rstrip()


def write_reviews(store: Store, reviews: Iterable[Review]) -> None:
    """Replaces the file and its copy."""
    reviews = list(reviews)
    _write(_copy_of(store), reviews)
    _write(store.decisions, reviews)


def read_reviews(store: Store) -> list[Review]:
    """Reads the decisions, and restores from the copy what a spreadsheet has lost of them."""
    path = store.decisions
    copy = _copy_of(store)
    if not path.exists():
        return []
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(path, "is over the limit of 128 MiB", "Move it away")
    if copy.exists() and copy.read_bytes() == path.read_bytes():
        return [review for _, review in _read(path)]
    earlier = []
    with suppress(UserError, FileNotFoundError):
        earlier = [review for _, review in _read(copy)]
    try:
        reviews = list(_restored(path, _read(path), earlier))
    except UserError as error:
        way_back = f", or replace the file with its last good state, {copy}" if earlier else ""
        raise UserError(error.subject, error.cause, error.remedy + way_back) from None
    if reviews != earlier:
        _write(copy, reviews)
    return reviews


def add_earlier_reviews(store: Store, path: Path) -> None:
    """Adds the decisions of another such file. Where both have one on a clip, the data folder's holds."""
    reviews = [*(review for _, review in _read(path)), *read_reviews(store)]
    write_reviews(store, {_identity(review): review for review in reviews}.values())


def _copy_of(store: Store) -> Path:
    return store.state / "review/decisions.csv"


def _write(path: Path, reviews: list[Review]) -> None:
    notes = list(dict.fromkeys(name for review in reviews for name in review.notes))
    rows = ([*review[:-1], *(review.notes.get(name, "") for name in notes)] for review in reviews)
    write_csv(path, [*_COLUMNS, *notes], rows)


def _read(path: Path) -> list[tuple[int, Review]]:
    """Returns each decision with its line."""
    try:
        with path.open("rb") as stream:
            lines = [line for _, line in decode_lines(stream, path)]
    except UserError:
        if b"??" not in path.read_bytes():
            raise
        # A spreadsheet saved it in a code page. What is not ASCII comes back from the copy.
        lines = list(io.StringIO(re.sub(b"[\x80-\xff]", b"?", path.read_bytes()).decode(), newline=""))
    for at, line in enumerate(lines):
        for separator in ",;\t|":
            header = [unescaped(cell.strip()) for cell in next(csv.reader([line], delimiter=separator), [])]
            if set(_COLUMNS) <= {name.lower() for name in header}:
                return list(_parse(path, lines[at + 1 :], at + 1, header, separator))
    if any(line.strip() for line in lines):
        remedy = "Put it back, or move the file away"
        raise UserError(path, f"has no header with {', '.join(_COLUMNS)}", remedy)
    return []


def _parse(
    path: Path, lines: list[str], above: int, header: list[str], separator: str
) -> Iterator[tuple[int, Review]]:
    reader = csv.reader(lines, delimiter=separator, strict=True)
    try:
        for row in reader:
            cells = [unescaped(cell.strip()) for cell in row]
            if any(cells) and not cells[0].startswith(("#", "```", "\x1a")):
                yield above + reader.line_num, _review_in(header, cells)
    except (ValueError, csv.Error) as error:
        cause = f"line {above + reader.line_num} is no decision: {printable(str(error), 100)}"
        raise UserError(path, cause, _FIX) from None


def _review_in(header: list[str], cells: list[str]) -> Review:
    row = {}
    notes = {}
    for number, (name, cell) in enumerate(zip(header, cells, strict=False), 1):
        if name.lower() in _COLUMNS and name.lower() not in row:
            row[name.lower()] = cell
        elif name or cell:
            notes[name if name and name not in notes else f"column {number}"] = cell
    if len(row) < len(_COLUMNS) or any(cells[len(header) :]):
        raise ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
    word = row["decision"].lower()
    if word not in tuple(Choice):
        raise ValueError(f"'{word}' is neither keep nor drop")
    for key in ("start", "end", "line"):
        if not re.fullmatch(r"([0-9]{1,9}([.,][0-9]+)?(e-[0-9]+|e\+0[0-9])?)?", row[key], re.I):
            raise ValueError(f"its {key} is '{row[key]}', and not a number")
    fields: dict[str, Any] = dict(row)
    for key in ("start", "end", "line"):
        fields[key] = float(row[key].replace(",", ".")) if row[key] else None
    fields |= {"decision": Choice(word), "line": int(fields["line"] or 0)}
    fields |= {key: plain(row[key]) for key in ("correction", "text")}
    return Review(**fields, notes=notes)


def _restored(path: Path, rows: list[tuple[int, Review]], earlier: list[Review]) -> Iterator[Review]:
    """Only the decision, the correction and the notes are the user's. The copy has the rest as it was."""
    known = {_identity(review): review for review in earlier}
    repaired = 0
    for line, review in rows:
        if was := known.get(_identity(review)):
            repaired += _is_lost(review.text) and not _is_lost(was.text)
            old_notes = {_in_ascii(name): (name, note) for name, note in was.notes.items()}
            notes = {}
            for name, note in review.notes.items():
                old_name, old_note = old_notes.get(_in_ascii(name), (name, note))
                notes[_or_earlier(name, old_name)] = _or_earlier(note, old_note)
            correction = _or_earlier(review.correction, was.correction)
            review = was._replace(decision=review.decision, correction=correction, notes=notes)
        for column in ("correction", "text"):
            cell = getattr(review, column)
            if _is_lost(cell) and cell != getattr(was, column, None):
                cause = f"line {line} lost the Sinhala of its {column} when it was saved"
                raise UserError(path, cause, "Type it again and save as CSV UTF-8, or delete that line")
        yield review
    if repaired:
        fact = f"{path} lost its Sinhala when it was saved, and that is restored"
        log.warning("%s. Save it as CSV UTF-8.", fact)


def _identity(review: Review) -> tuple[object, ...]:
    """What a spreadsheet leaves as it is."""
    return review.sound, review.line, review.start and round(review.start, 2), _in_ascii(review.clip)


def _in_ascii(text: str) -> str:
    return re.sub("[^ -~]", "?", text)


def _is_lost(text: str) -> bool:
    return "??" in text and not has_sinhala(text)


def _or_earlier(text: str, earlier: str) -> str:
    """Returns `earlier` if `text` is only what a code page made of it. Some leave out the joiners."""
    forms = _in_ascii(earlier), _in_ascii(earlier.replace("\u200d", ""))
    return earlier if not has_sinhala(text) and "?" in text and _in_ascii(text) in forms else text
