"""Layouts with one utterance a line, or a file, and no separator."""

import re
from collections.abc import Callable
from pathlib import Path

from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.documents import is_document, read_paragraphs
from sinhala_assets.transcripts.layouts.delimited import unquote
from sinhala_assets.transcripts.layouts.table import Table

WHOLE_FILE = "the text of one clip"
_festival_start = re.compile(r'\s*+\(\s*+([^\s"]++)\s*+"').match
_id_then_text = re.compile(
    r"\s*+((?=[!-~]*[0-9])(?=[!-~]*[A-Za-z_])[!-~]{3,}+|[0-9]++[.)]?) ++(.*)"
).fullmatch


def festival_cells(line: str) -> list[str] | None:
    """Returns the id and text of a line in Festival's form, or None."""
    start = _festival_start(line)
    if not start:
        return None
    text = line[start.end() :].rstrip().removesuffix(")").rstrip().removesuffix('"')
    return [start[1], text.replace('\\"', '"')]


def id_text_cells(line: str) -> list[str] | None:
    """Returns the id and text of a line that has only a space between them, or None."""
    found = _id_then_text(line)
    return [found[1], found[2]] if found else None


def _by_line(layout: str, path: Path, cells: Callable[[str], list[str] | None]) -> Table:
    return Table(layout, lambda: ((number, cells(line) or [line]) for number, line in read_lines(path)))


def read_festival(path: Path) -> Table:
    """Reads lines in Festival's form: an id and a quoted text, in parentheses."""
    return _by_line('( id "text" )', path, festival_cells)


def read_id_text(path: Path) -> Table:
    """Reads lines of an id, a space and a text."""
    return _by_line("id and text", path, id_text_cells)


def read_sentences(path: Path) -> Table:
    """Reads each line as a text with no id."""
    # A spreadsheet of one column is saved with quotes round each sentence that has a comma.
    is_quoted = path.suffix.lower() in (".csv", ".tsv")
    return _by_line("one sentence a line", path, lambda line: [unquote(line) if is_quoted else line])


def read_prose(path: Path) -> list[tuple[int, str]]:
    """Reads the numbered lines of a text file or a document, without the blank ones."""
    return read_paragraphs(path) if is_document(path) else list(read_lines(path))


def read_whole_file(path: Path) -> Table:
    """Reads a whole file as one text."""
    words = [word for _, line in read_prose(path) for word in line.split()]
    return Table(WHOLE_FILE, lambda: iter([(1, [" ".join(words)])]))
