"""Cells separated by pipes, tabs, semicolons or commas."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.transcripts.layouts.table import Cells, Table

SEPARATORS = {"|": "pipe", "\t": "tab", ";": "semicolon", ",": "comma"}
_MOST_LINES_IN_A_CELL = 20


def read_delimited(separator: str, path: Path) -> Table:
    """Reads a table with that separator."""
    return Table(f"{SEPARATORS[separator]}-separated", lambda: _split_rows(path, separator), separator)


def find_separator(sample: list[str]) -> str | None:
    """Returns the separator that some lines have, or None if they are no table."""
    if declared := re.fullmatch(r'"?sep=([|\t;,])"?', sample[0] if sample else ""):
        return declared[1]
    # Titles and comments are no evidence, unless there is nothing else.
    body = [line for line in sample if has_sinhala(line) and not line.startswith("#")] or sample
    found: list[tuple[bool, int, int, str]] = []
    for separator in SEPARATORS:
        rows = [cells for line in body if len(cells := _split(line.strip(" "), separator)) > 1]
        if not rows:
            continue
        common = 2 * len(rows) >= len(body)
        if common and separator in "|\t":
            return separator
        # Sentences have commas too. A table has a column with no Sinhala, or an empty one, or a header.
        beside = sum(any(cell.strip() and not has_sinhala(cell) for cell in cells) for cells in rows)
        padded = len(rows) == len(body) > 2 and all(not cells[0] or not cells[-1] for cells in rows)
        header = re.compile(rf'[\w "]*({re.escape(separator)}[\w"][\w "]*)+', re.ASCII).fullmatch
        headed = header(sample[0]) or (common and any(map(header, sample[:5])))
        lone_sentence = len(body) == 1 and has_sinhala(rows[0][0])
        if (common and beside >= 0.8 * len(rows) and not lone_sentence) or headed or padded:
            regular = Counter(map(len, rows)).most_common(1)[0][1]
            found.append((bool(headed), regular, -len(found), separator))
    return max(found)[-1] if found else None


def _parse(text: str, separator: str) -> list[str] | None:
    """The cells of one row, or None where its quotes are not well formed."""
    try:
        return next(csv.reader([text.rstrip(" ")], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def unquote(cell: str) -> str:
    """Removes CSV's quotes from a cell, if they are well formed."""
    parsed = _parse(cell, "\0") if cell.startswith('"') else None
    return parsed[0] if parsed else cell


def _split(line: str, separator: str) -> list[str]:
    """Quotes count only where they are well formed, so an unclosed one swallows nothing."""
    cells = line.split(separator)
    if '"' not in line:
        return cells
    # A spreadsheet with the whole row in one column quotes that row if it has a comma.
    if separator in "|\t;" and not cells[0].endswith('"') and (whole := unquote(line)) != line:
        return whole.split(separator)
    if separator == "|":
        # These files are seldom CSV, and a quotation in them is part of the text.
        quoted = all(unquote(cell) != cell for cell in cells if cell)
        return [unquote(cell) if quoted or '""' in cell else cell for cell in cells]
    return _parse(line, separator) or [unquote(cell) for cell in cells]


def _split_rows(path: Path, separator: str) -> Iterator[Cells]:
    """An open quote runs on to the line that closes it, but never into one that starts as a row does."""
    lines = read_lines(path)
    ahead: deque[tuple[int, str]] = deque()
    while item := (ahead.popleft() if ahead else next(lines, None)):
        number, line = item
        if line.count('"') % 2 and _parse(line, separator) is None:
            ahead.extend(islice(lines, _MOST_LINES_IN_A_CELL - len(ahead)))
            parts = [line]
            for _, text in ahead:
                if _starts_like(text, line, separator) or " ".join(parts).count('"') % 2 == 0:
                    break
                parts.append(text)
            if cells := _parse(" ".join(parts), separator):
                for _ in parts[1:]:
                    ahead.popleft()
                yield number, cells
                continue
        yield number, _split(line, separator)


def _starts_like(text: str, row: str, separator: str) -> bool:
    first, separated, _ = text.partition(separator)
    alike = _kind_of(first) == _kind_of(row.partition(separator)[0])
    return bool(separated) and alike and first.count('"') % 2 == 0


def _kind_of(cell: str) -> str:
    if has_sinhala(cell):
        return "Sinhala"
    return "id" if re.search(r"\w", cell) else "blank"
