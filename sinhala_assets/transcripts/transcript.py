"""Finds the utterances in one transcript file: which rows, and which columns are the text and the speaker."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from sinhala_assets.errors import UserError, encodable, printable
from sinhala_assets.text.legacy import legacy_text_in
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.transcripts.layouts import READERS, guess_layout
from sinhala_assets.transcripts.layouts.table import names_text
from sinhala_assets.transcripts.utterance import Utterance

_names_speaker = re.compile(r"(speaker|spk|client|reader|voice)([ _-]?(id|name))?|කථිකයා", re.I).fullmatch
_TOP_ROWS = 12
_SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class Reading:
    """What the user has said of how to read their files."""

    layout: str = "auto"
    text_column: str = ""
    speaker_column: str = ""


@dataclass
class TranscriptFile:
    """`columns` are their names, where they have any. `skipped` are the lines that are no utterance."""

    file: str
    layout: str
    columns: list[str]
    width: int
    is_fixed: bool
    is_timed: bool = False
    rows: int = 0
    skipped: list[int] = field(default_factory=list)
    # The path of `corpus` that it was found under.
    batch: str = ""

    def name(self, column: int) -> str:
        """Returns a column's name, or nothing if it has none."""
        return self.columns[column].strip() if column < len(self.columns) else ""

    def label(self, column: int) -> str:
        """Names a column in a message."""
        name = self.name(column)
        return f"column {column + 1}" + (f" ({printable(name, 40)})" if name else "")

    def column(self, wanted: str, setting: str) -> int:
        """Finds the column that a setting gives by name or by number."""
        for column in range(self.width):
            if wanted.casefold() in (str(column + 1), self.name(column).casefold()):
                return column
        labels = ", ".join(map(self.label, range(min(self.width, 20))))
        cause = f"has no column {printable(wanted)}, only {labels}"
        raise UserError(self.file, cause, f"Set `{setting}` to a name, or a number counted from 1")


class NoSinhalaError(UserError):
    pass


def _sinhala_letters(text: str) -> int:
    # Every Sinhala code point starts with one of two byte pairs in UTF-8.
    raw = text.encode()
    return raw.count(b"\xe0\xb6") + raw.count(b"\xe0\xb7")


def _could_be_names(cells: list[str]) -> bool:
    """Column names are short and hold no ids; a romanised first row is neither."""
    return all(len(cell.split()) <= 3 and not re.search(r"\d\d|^\d", cell) for cell in cells)


class Transcript:
    """One file. Opening it reads it once to choose the text column; iterating reads it again."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self._table = READERS[guess_layout(path) if reading.layout == "auto" else reading.layout](path)
        letters: Counter[int] = Counter()
        filled: Counter[int] = Counter()
        widths: Counter[int] = Counter()
        # A speaker's name in Sinhala counts once, however many rows it is on.
        counted: set[tuple[int, str]] = set()
        for _, cells in self._table.rows():
            sinhala = [(i, cell) for i, cell in enumerate(cells) if not cell.isascii() and has_sinhala(cell)]
            widths[len(cells)] += bool(sinhala)
            for place, cell in sinhala:
                filled[place] += 1
                if (place, cell) not in counted:
                    letters[place] += _sinhala_letters(cell)
                    if len(counted) < 10_000:
                        counted.add((place, cell))
        if not letters:
            raise self._no_sinhala()
        self._width = max(widths, key=lambda width: (widths[width], width > 1, -width))
        self._first_line, self._header = self._find_start()
        names = self._table.keys or self._header
        width = len(self._table.keys) or max(self._width, len(self._header))
        file = encodable(str(path))
        self.summary = TranscriptFile(file, self._table.layout, names, width, self._table.is_fixed)
        self._spare: list[int] = []
        self._speaker: int | None
        if self._table.is_fixed:
            self._column = names.index("text")
            self._speaker = names.index("speaker")
            return
        *repeats, self._column = self._choose_columns(letters, reading.text_column)
        # Where a row has its text when the text column lacks it: id||text among id|text|roman.
        named = names or reading.text_column
        self._spare = repeats + [c for c in filled if not named and 2 * filled[c] < filled[self._column]]
        self._speaker = self._speaker_column(reading.speaker_column)
        if self._width > 1:
            self.summary.layout += f", text in {self.summary.label(self._column)}"

    def __iter__(self) -> Iterator[Utterance]:
        summary = self.summary
        summary.rows = 0
        summary.skipped = []
        for line, cells in self._table.rows():
            if cells == self._header:
                continue
            text = self._text_of(cells).strip()
            if line < self._first_line or not text:
                if any(cell.strip() for cell in cells):
                    summary.skipped.append(line)
                continue
            others = ["" if place == self._column else cell for place, cell in enumerate(cells)]
            text = text if text.isprintable() else re.sub("[\t\r\n]+", " ", text)
            row = Utterance(summary.file, line, text, others)
            if self._speaker is not None:
                row.speaker = self._cell(cells, self._speaker).strip()
            if summary.is_fixed:
                row.id = cells[0]
                row.start = self._seconds(line, cells[4])
                row.end = self._seconds(line, cells[5])
                summary.is_timed |= row.start is not None
            summary.rows += 1
            yield row

    def _cell(self, cells: list[str], column: int) -> str:
        """Past a text that holds the separator, columns are counted from the end."""
        if column > self._column and self._table.separator and len(cells) > self.summary.width:
            column += len(cells) - self.summary.width
        return cells[column] if column < len(cells) else ""

    def _seconds(self, line: int, written: str) -> float | None:
        try:
            seconds = float(written) if written else None
        except ValueError:
            seconds = math.nan
        if seconds is not None and not 0 <= seconds < 1e9:
            cause = f"line {line} has the time {printable(written, 30)}"
            raise UserError(self.path, cause, "Give times in seconds")
        return seconds

    def _speaker_column(self, wanted: str) -> int | None:
        """By its name, or with no header the one column of short names that repeat."""
        if wanted and self.summary.width > 1:
            return self.summary.column(wanted, "speaker_column")
        if self.summary.columns:
            return next((c for c in range(self.summary.width) if _names_speaker(self.summary.name(c))), None)
        values = defaultdict(list)
        for _, cells in islice(self._table.rows(), _SAMPLE_ROWS):
            for column, cell in enumerate(cells if len(cells) == self._width > 2 else ()):
                values[column].append(cell.strip())
        repeating = [
            column
            for column, names in values.items()
            if column != self._column
            and 2 * len(set(names)) <= len(names)
            and all(0 < len(name.split()) <= 3 and not re.fullmatch(r"\d*[.,]\d+", name) for name in names)
        ]
        return repeating[0] if len(repeating) == 1 else None

    def _text_of(self, cells: list[str]) -> str:
        if len(cells) in (self._width, len(self._header)) or (len(cells) > 1 and not self._table.separator):
            text = cells[self._column] if self._column < len(cells) else ""
        else:
            text = self._text_of_ragged(cells)
        if self._spare and not has_sinhala(text):
            return next((cells[c] for c in self._spare if c < len(cells) and has_sinhala(cells[c])), text)
        return text

    def _text_of_ragged(self, cells: list[str]) -> str:
        """A row may have too few cells, or too many because its text holds the separator."""
        surplus = len(cells) - self._width
        if surplus < 0:
            if len(cells) == 1 and cells[0].lstrip().startswith("#"):
                return ""
            if len(cells) > max(1, self._column):
                return cells[self._column]
            text = max(cells, key=_sinhala_letters, default="")
            # A row typed with another separator still starts with its id.
            return re.sub(r"^\s*+[!-~]{0,100}\d[!-~]{0,100}[\s|,;]", "", text) if has_sinhala(text) else ""
        window = cells[self._column : self._column + surplus + 1]
        if self._table.separator in (",", ";") and (self._column, self._width) == (1, 2):
            return self._table.separator.join(window).rstrip(self._table.separator)
        filled = [place for place, cell in enumerate(window) if has_sinhala(cell)]
        if not filled:
            return window[0]
        # Speakers and ids never follow a space; the rest of a sentence does.
        end = filled[-1] + 1
        while end < len(window) and window[end].startswith(" "):
            end += 1
        return self._table.separator.join(window[filled[0] : end])

    def _find_start(self) -> tuple[int, list[str]]:
        """The line at which the table starts, below any title, and its header if it has one."""
        if self._table.keys:
            return 0, []
        rows = ((line, cells, [c.strip() for c in cells if c.strip()]) for line, cells in self._table.rows())
        top = list(islice((row for row in rows if row[2]), _TOP_ROWS))
        for place, (line, cells, names) in enumerate(top):
            if _could_be_names(names) and len(cells) >= self._width - 1 and any(map(names_text, names)):
                return line, cells
            if len(names) >= min(2, self._width) and has_sinhala("".join(names)):
                if self._width == 1 and place == 0:
                    continue  # perhaps a title
                break
        full = [row for row in top if len(row[2]) > 1 and len(row[1]) >= self._width - 1]
        if self._width == 1:
            titled = [bool(has_sinhala("".join(names))) for _, _, names in top[:2]] == [False, True]
            return top[1][0] if titled else 0, []
        if 2 * len(full) < len(top):
            return 0, []
        line, cells, names = full[0]
        return line, cells if _could_be_names(names) and not has_sinhala("".join(names)) else []

    def _choose_columns(self, letters: Counter[int], wanted: str) -> list[int]:
        """The text column, after any that repeat it."""
        width = self.summary.width
        label = self.summary.label
        if width == 1:
            return [0]
        if wanted:
            column = self.summary.column(wanted, "text_column")
            if not letters[column]:
                raise UserError(self.path, f"{label(column)} has no Sinhala", "Check `text_column`")
            return [column]
        named = [c for c in range(width) if letters[c] and names_text(self.summary.name(c))]
        most = max(letters[column] for column in named or range(width))
        rivals = [column for column in named or range(width) if letters[column] >= 0.6 * most]
        # LJSpeech repeats its text, the second time with numbers spelled out.
        if all(self._repeats(column, rivals[-1]) for column in rivals[:-1]):
            return rivals
        cause = f"{' and '.join(map(label, rivals))} are equally likely to be the text"
        raise UserError(self.path, cause, f"Set `text_column` to one of them, such as {rivals[0] + 1}")

    def _repeats(self, first: int, second: int) -> bool:
        rows = (cells for _, cells in self._table.rows() if len(cells) > second)
        pairs = ((cells[first], cells[second]) for cells in rows if has_sinhala(cells[first]))
        same = Counter(a.strip('" ') == b.strip('" ') or bool(re.search(r"\d", a)) for a, b in pairs)
        return same[True] >= same[False]

    def _no_sinhala(self) -> UserError:
        rows = islice(self._table.rows(), 200)
        top = [(line, cell) for line, cells in rows for cell in cells if cell.strip()]
        if not top:
            return NoSinhalaError(self.path, "is empty, so it has no Sinhala", "Name a file of transcripts")
        legacy = [(line, cell) for line, cell in top if legacy_text_in(cell)]
        if legacy and len(legacy) >= len({line for line, _ in top}) / 4:
            line, cell = legacy[0]
            cause = f"line {line} looks like a legacy FM font, not Unicode: {printable(cell, 40)}"
            return UserError(self.path, cause, "Convert it to Unicode Sinhala with an FM-font converter")
        for line, cell in top:
            if "à¶" in cell or "à·" in cell or "???" in cell:
                cause = f"line {line} has no Sinhala left: it was saved in another encoding"
                return UserError(self.path, cause, "Export the original again as UTF-8")
        cause = f"has no Sinhala on any line; line {top[0][0]} starts {printable(top[0][1], 40)}"
        return NoSinhalaError(self.path, cause, "Name the file with the transcripts in Sinhala script")
