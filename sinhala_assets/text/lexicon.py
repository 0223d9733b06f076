"""Words with their readings: the user's own, and our abbreviations."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from sinhala_assets.errors import UserError, printable
from sinhala_assets.files import log
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.normalize import ZWJ, normalize
from sinhala_assets.text.phonemes import PHONEMES, as_syllables, usual_letters
from sinhala_assets.text.tokens import LATIN, LETTER, WORD, has_sinhala
from sinhala_assets.text.wordlists import any_of, context

MAX_LEXICON_BYTES = 16 << 20
_LONGEST_WORD = 100
_SEPARATORS = "\t|=;,"
_names_words, _names_readings = (
    re.compile(rf"(?<!\S){any_of(context(f'{column} heading'))}(?!\S)", re.I).match
    for column in ("word", "reading")
)
# A word matches only whole pieces, so 5 is not found in 15 or 5.5, nor මම in මමත්.
_pieces = re.compile(rf"[{LATIN}]+|\d+(?:[.,:]\d+)*+|[{LETTER}]+|\s+|.", re.S).findall
_start_of_reading = re.compile(f"(?<= )[/{LETTER}]").search


class Lexicon:
    """`entries` give a word's reading in Sinhala script, or its phonemes between slashes.

    The longest word wins. One written in lower case matches in any case. `files` are where they were read.
    """

    def __init__(self, entries: Mapping[str, str], files: Sequence[Path] = ()) -> None:
        self.files = files
        self.entries = dict(entries)
        self.readings = dict(entries)
        self._phonemes: dict[str, tuple[str, ...]] = {}
        for word, entry in entries.items():
            if phonemes := _phonemes_in(entry):
                # Any other word needs Sinhala letters, which are all that an F5 model reads.
                self.readings[word] = word if WORD.fullmatch(word) else as_syllables(usual_letters(phonemes))
                self._phonemes[self.readings[word].replace(ZWJ, "")] = phonemes
        self._has_dots = any("." in word for word in entries)
        self._lengths: dict[str, set[int]] = {}
        for pieces in map(_pieces, entries):
            self._lengths.setdefault(pieces[0].lower(), set()).add(len(pieces))

    def overlaid(self, path: str | PathLike[str] | None) -> "Lexicon":
        """Returns a lexicon with a file's entries laid over these."""
        if not path:
            return self
        return Lexicon(self.entries | read_lexicon(Path(path)).entries, [*self.files, Path(path)])

    def own_phonemes(self, word: str) -> tuple[str, ...]:
        """Returns the phonemes that an entry gives for a word of the spoken text, or none."""
        return self._phonemes.get(word.replace(ZWJ, ""), ())

    def apply(self, text: str) -> str:
        """Replaces each word that has an entry with its reading."""
        return "".join(self._read(_pieces(text))) if self.readings else text

    def dotted_spans(self, text: str) -> list[tuple[int, int]]:
        """Finds its words that have a dot in them, which ends no sentence."""
        pieces = _pieces(text) if self._has_dots else []
        spans = []
        start = 0
        for at, piece in enumerate(pieces):
            reading, length = self._longest(pieces, at)
            spans += [(start, start + sum(map(len, pieces[at : at + length])))] if reading else []
            start += len(piece)
        return spans

    def as_text(self) -> str:
        """Writes it as a file that `read_lexicon` reads."""
        rows = [("word", "reading"), *self.entries.items()]
        return "".join(f"{_quoted(word)}\t{_quoted(reading)}\n" for word, reading in rows)

    def _read(self, pieces: list[str]) -> Iterator[str]:
        at = 0
        while at < len(pieces):
            reading, length = self._longest(pieces, at)
            if reading is None:
                yield pieces[at]
            else:
                # A sign or a dot parted the word from its neighbour, and a space must do so now.
                yield " " if at and not pieces[at][0].isalnum() and pieces[at - 1][0].isalnum() else ""
                yield reading
                last, *following = pieces[at + length - 1 : at + length + 1]
                yield " " if following and not last[0].isalnum() and following[0][0].isalnum() else ""
            at += length

    def _longest(self, pieces: list[str], at: int) -> tuple[str | None, int]:
        for length in sorted(self._lengths.get(pieces[at].lower(), ()), reverse=True):
            word = "".join(" " if piece.isspace() else piece for piece in pieces[at : at + length])
            if reading := self.readings.get(word) or self.readings.get(word.lower()):
                return reading, min(length, len(pieces) - at)
        return None, 1


def _phonemes_in(entry: str) -> tuple[str, ...]:
    """The slashes may be left out, as in Google's lexicon, and a colon may stand for the length mark."""
    symbols = tuple(entry.strip("/").replace(":", "ː").replace("ɡ", "g").split())
    return symbols if set(symbols) <= set(PHONEMES) else ()


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if cell.startswith(('"', "#")) else cell


def read_lexicon(path: Path) -> Lexicon:
    """Reads a word and its reading from each line. Titles and a header above them are passed over."""
    if path.stat().st_size > MAX_LEXICON_BYTES:
        raise UserError(path, "is over the limit of 16 MiB for a lexicon", "Keep the words that you need")
    lines = [(number, normalize(line).strip()) for number, line in read_lines(path)]
    lines = [(number, line) for number, line in lines if line.strip(_SEPARATORS + ' "') and line[0] != "#"]
    counts = {separator: sum(separator in line for _, line in lines) for separator in _SEPARATORS}
    separator = max(counts, key=counts.__getitem__) if 2 * max(counts.values()) >= len(lines) - 1 else ""
    readings: dict[str, str] = {}
    has_header = False
    direction = 1
    remedy = "Write a word, a tab and its reading in Sinhala script on each line"
    for number, line in lines:
        cells = _cells(line, separator if counts.get(separator) else "")[::direction]
        is_pair = len(cells) == 2 and bool(has_sinhala(cells[1]) or _phonemes_in(cells[1]))
        if len(cells) == 2 and cells[1].startswith("/") and not is_pair:
            cause = f"line {number} has a symbol that is no phoneme: {printable(cells[1], 60)}"
            raise UserError(path, cause, f"Use these, with spaces between them: {' '.join(PHONEMES)}")
        if not readings and _names_words(cells[0]) and (not is_pair or _names_readings(cells[1])):
            has_header = True
            continue
        if not readings and _names_words(cells[-1]) and (not is_pair or _names_readings(cells[0])):
            has_header = True
            direction = -1
            continue
        if not readings and len(cells) < 3 and not is_pair:
            log.warning("%s line %d is taken for a title: %s", path, number, printable(line, 60))
            continue
        if not is_pair:
            cause = f"line {number} is not a word and its reading: {printable(line, 60)}"
            raise UserError(path, cause, remedy)
        word, reading = cells
        if len(word) > _LONGEST_WORD:
            cause = f"line {number} has a word over the limit of {_LONGEST_WORD} characters"
            raise UserError(path, cause, remedy)
        # A pronouncing dictionary may list several ways to say a word, and the first one holds.
        first = readings.setdefault(word, reading)
        if first != reading and not (_phonemes_in(first) and _phonemes_in(reading)):
            raise UserError(path, f"line {number} gives {printable(word)} a second reading", "Keep one")
    if not readings and lines and not has_header:
        raise UserError(path, "has no word with a reading", remedy)
    return Lexicon(readings, [path])


def _cells(line: str, separator: str) -> list[str]:
    if separator:
        cells = next(csv.reader([line[: 2 << 15]], delimiter=separator, skipinitialspace=True))
    else:
        # Among three Sinhala words, spaces do not tell where the reading starts.
        is_unclear = has_sinhala(line[0]) and len(line.split()) > 2 and " /" not in line
        start = None if is_unclear else _start_of_reading(line)
        cells = [line[: start.start()], line[start.start() :]] if start else [line]
    return [" ".join(cell.split()) for cell in cells if cell.strip()] or [line]
