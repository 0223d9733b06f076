"""Finds the utterances in transcript files: which files, which column, which rows."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.errors import UserError, printable
from sinhala_assets.text.decoding import looks_like_legacy_font
from sinhala_assets.text.tables import open_table
from sinhala_assets.text.tokens import has_sinhala

_SUFFIXES = (
    ".txt", ".tsv", ".csv", ".psv", ".tab", ".list", ".data", ".lab", ".json", ".jsonl", ".ndjson", ".xlsx",
    ".xls", ".ods",
)  # fmt: skip
_not_a_transcript = re.compile(r"~\$|(readme|licen[cs]e|vocab|stand-in|duration)\.", re.I).match
# Marks the pipeline's own data folder, whose files would change the corpus with every run.
_DATA_FOLDER_MARK = ".state"
_names_text = re.compile(
    r"(normali[sz]ed|raw|sinhala)?[ _-]?(text|sentence|transcript(ion)?|utterance|prompt|sinhala)s?"
    r"|පෙළ|වාක්\u200d?යය?( පෙළ)?",
    re.I,
).fullmatch
_TOP_ROWS = 12


class Utterance(NamedTuple):
    """`cells` is the whole row, in which some cell may name the clip."""

    line: int
    text: str
    cells: list[str]


class NoSinhalaError(UserError):
    pass


def corpus_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(path, "is not a file or a folder that exists", "Check the path in `corpus`")
    if (path / _DATA_FOLDER_MARK).is_dir():
        raise UserError(path, "is the pipeline's data folder", "Name the transcripts' own file or folder")
    inside = [f for f in walk(path) if f.suffix.lower() in _SUFFIXES and not _not_a_transcript(f.name)]
    if not inside:
        raise UserError(path, f"holds no transcript ({', '.join(_SUFFIXES)})", "Name the file itself")
    return inside


def walk(folder: Path) -> list[Path]:
    """The files below a folder, less hidden ones and data folders. A linked folder is entered once."""
    files, entered = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in entered or _DATA_FOLDER_MARK in folders:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def _sinhala_letters(text: str) -> int:
    # Every Sinhala code point starts with one of two byte pairs in UTF-8.
    raw = text.encode()
    return raw.count(b"\xe0\xb6") + raw.count(b"\xe0\xb7")


def _could_be_names(cells: list[str]) -> bool:
    """Column names are short and hold no ids; a romanised first row is neither."""
    return all(len(cell.split()) <= 3 and not re.search(r"\d\d|^\d", cell) for cell in cells)


class Transcript:
    """One file. Opening it reads it once to choose the text column; iterating reads it again."""

    def __init__(self, path: Path, text_column: str | None = None) -> None:
        self.path, self._table = path, open_table(path)
        self.skipped: list[int] = []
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
        *repeats, self._column = self._choose_columns(letters, text_column)
        # Where a row has its text when the text column lacks it: id||text among id|text|roman.
        named = self._table.keys or self._header or text_column
        self._spare = repeats + [c for c in filled if not named and 2 * filled[c] < filled[self._column]]

    @property
    def layout(self) -> str:
        return self._table.layout + (f", text in {self._label(self._column)}" if self._width > 1 else "")

    def __iter__(self) -> Iterator[Utterance]:
        self.skipped = []
        for line, cells in self._table.rows():
            if cells == self._header:
                continue
            if line < self._first_line or not (text := self._text_of(cells).strip()):
                if any(cell.strip() for cell in cells):
                    self.skipped.append(line)
            else:
                yield Utterance(line, text if text.isprintable() else re.sub("[\t\r\n]+", " ", text), cells)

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
            return re.sub(r"^\s*[!-~]*\d[!-~]*[\s|,;]", "", text) if has_sinhala(text) else ""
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
            if _could_be_names(names) and len(cells) >= self._width - 1 and any(map(_names_text, names)):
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

    def _name(self, column: int) -> str:
        names = self._table.keys or self._header
        return names[column].strip() if column < len(names) else ""

    def _label(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({printable(name, 40)})" if (name := self._name(column)) else "")

    def _choose_columns(self, letters: Counter[int], wanted: str | None) -> list[int]:
        """The text column, after any that repeat it."""
        width = len(self._table.keys) or max(self._width, len(self._header))
        if width == 1:
            return [0]
        if wanted is not None:
            for column in range(width):
                if wanted.casefold() in (str(column + 1), self._name(column).casefold()):
                    if letters[column]:
                        return [column]
                    raise UserError(self.path, f"{self._label(column)} has no Sinhala", "Check `text_column`")
            labels = ", ".join(map(self._label, range(min(width, 20))))
            cause = f"has no column {printable(wanted)}, only {labels}"
            raise UserError(self.path, cause, "Set `text_column` to a name, or a number counted from 1")
        named = [column for column in range(width) if letters[column] and _names_text(self._name(column))]
        most = max(letters[column] for column in named or range(width))
        rivals = [column for column in named or range(width) if letters[column] >= 0.6 * most]
        # LJSpeech repeats its text, the second time with numbers spelled out.
        if all(self._repeats(column, rivals[-1]) for column in rivals[:-1]):
            return rivals
        cause = f"{' and '.join(map(self._label, rivals))} are equally likely to be the text"
        raise UserError(self.path, cause, f"Set `text_column` to one of them, such as {rivals[0] + 1}")

    def _repeats(self, first: int, second: int) -> bool:
        pairs = (
            (c[first], c[second]) for _, c in self._table.rows() if len(c) > second and has_sinhala(c[first])
        )
        same = Counter(a.strip('" ') == b.strip('" ') or bool(re.search(r"\d", a)) for a, b in pairs)
        return same[True] >= same[False]

    def _no_sinhala(self) -> UserError:
        top = [
            (line, cell) for line, cells in islice(self._table.rows(), 200) for cell in cells if cell.strip()
        ]
        if not top:
            return NoSinhalaError(self.path, "is empty, so it has no Sinhala", "Name a file of transcripts")
        legacy = [(line, cell) for line, cell in top if looks_like_legacy_font(cell)]
        if legacy and len(legacy) >= len({line for line, _ in top}) / 4:
            cause = (
                f"line {legacy[0][0]} looks like a legacy FM font, not Unicode: {printable(legacy[0][1], 40)}"
            )
            return UserError(self.path, cause, "Convert it to Unicode Sinhala with an FM-font converter")
        for line, cell in top:
            if "à¶" in cell or "à·" in cell or "???" in cell:
                cause = f"line {line} has no Sinhala left: it was saved in another encoding"
                return UserError(self.path, cause, "Export the original again as UTF-8")
        cause = f"has no Sinhala on any line; line {top[0][0]} starts {printable(top[0][1], 40)}"
        return NoSinhalaError(self.path, cause, "Name the file with the transcripts in Sinhala script")


def open_transcripts(
    paths: list[Path], text_column: str | None, left_out: list[Path]
) -> Iterator[Transcript]:
    """A folder may hold other text files. Those with no Sinhala are added to `left_out`."""
    seen: set[Path] = set()
    for path in paths:
        files = [file for file in corpus_files(path) if file.resolve() not in seen]
        seen.update(file.resolve() for file in files)
        refused = []
        for file in files:
            try:
                transcript = Transcript(file, text_column)
            except NoSinhalaError as error:
                refused.append(file)
                if len(refused) == len(files):
                    raise error from None
            else:
                yield transcript
        left_out += refused
