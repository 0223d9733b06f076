"""Splits a transcript file into rows of cells, whatever its layout."""

import csv
import json
import re
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from sinhala_assets.errors import UserError, printable
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.tokens import has_sinhala

Cells = tuple[int, list[str]]
AUDIO_SUFFIXES = (".wav", ".flac")
MAX_JSON_BYTES = 64 << 20
MAX_SHEET_BYTES = 1 << 30
_SAMPLE_LINES = 2000
_MOST_LINES_IN_A_CELL = 20
_SEPARATORS = {"|": "pipe", "\t": "tab", ";": "semicolon", ",": "comma"}
_festival = re.compile(r'\s*\(\s*([^\s"]+)\s*"(.*?)"?\s*\)?\s*').fullmatch
_id_then_text = re.compile(r"\s*((?=[!-~]*[0-9])(?=[!-~]*[A-Za-z_])[!-~]{3,}|[0-9]+[.)]?) +(.*)").fullmatch
_starts_as_json = re.compile(r'\s*(\{\s*("|$|\})|\[\s*([\[{"\]]|$))').match


@dataclass(frozen=True)
class Table:
    """`rows` can be called again, and gives (line, cells). `keys` name the columns of JSON."""

    layout: str
    rows: Callable[[], Iterator[Cells]]
    separator: str = ""
    keys: list[str] = field(default_factory=list)


def open_table(path: Path) -> Table:
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PK\x03\x04"):
        return Table("spreadsheet", lambda: _sheet_rows(path))
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(path, "is an old .xls or .doc file", "Save it as .xlsx, or as CSV in UTF-8")
    first = next((line for _, line in read_lines(path, MAX_JSON_BYTES) if line.lstrip()[:2] != "//"), "")
    if _starts_as_json(first) or (first and path.suffix.lower() in (".json", ".jsonl")):
        return _json_table(path)
    sample = [line for _, line in islice(read_lines(path), _SAMPLE_LINES)]

    def mostly(test: Callable[[str], object], share: float) -> bool:
        return sum(1 for line in sample if test(line)) >= share * len(sample) > 0

    if mostly(_festival, 0.5):
        return Table('( id "text" )', lambda: _matched_rows(path, _festival))
    separator = _find_separator(sample)
    beside_clip = path.suffix in (".txt", ".lab") and any(
        path.with_suffix(s).exists() for s in AUDIO_SUFFIXES
    )
    if beside_clip and separator not in ("|", "\t"):
        words = [word for _, line in read_lines(path) for word in line.split()]
        return Table("the text of one clip", lambda: iter([(1, [" ".join(words)])]))
    if separator:
        return Table(f"{_SEPARATORS[separator]}-separated", lambda: _split_rows(path, separator), separator)
    if mostly(_id_then_text, 0.75) and (len(sample) > 2 or "_" in sample[0].split()[0]):
        return Table("id and text", lambda: _matched_rows(path, _id_then_text))
    # A spreadsheet of one column is saved with quotes round each sentence that has a comma.
    unquote = _unquote if path.suffix.lower() in (".csv", ".tsv") else str
    return Table("one sentence a line", lambda: ((n, [unquote(line)]) for n, line in read_lines(path)))


def _find_separator(sample: list[str]) -> str | None:
    if declared := re.fullmatch(r'"?sep=([|\t;,])"?', sample[0] if sample else ""):
        return declared[1]
    # Titles and comments are no evidence, unless there is nothing else.
    body = [line for line in sample if has_sinhala(line) and not line.startswith("#")] or sample
    found: list[tuple[bool, int, int, str]] = []
    for separator in _SEPARATORS:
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


def _matched_rows(path: Path, match: Callable[[str], re.Match[str] | None]) -> Iterator[Cells]:
    for number, line in read_lines(path):
        found = match(line)
        yield number, [found[1], found[2].replace('\\"', '"')] if found else [line]


def _parse(text: str, separator: str) -> list[str] | None:
    """The cells of one row, or None where its quotes are not well formed."""
    try:
        return next(csv.reader([text.rstrip(" ")], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def _unquote(cell: str) -> str:
    parsed = _parse(cell, "\0") if cell.startswith('"') else None
    return parsed[0] if parsed else cell


def _split(line: str, separator: str) -> list[str]:
    """Quotes count only where they are well formed, so an unclosed one swallows nothing."""
    cells = line.split(separator)
    if '"' not in line:
        return cells
    if separator == "|":
        # These files are seldom CSV, and a quotation in them is part of the text.
        quoted = all(_unquote(cell) != cell for cell in cells if cell)
        return [_unquote(cell) if quoted or '""' in cell else cell for cell in cells]
    return _parse(line, separator) or [_unquote(cell) for cell in cells]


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


def _sheet_rows(path: Path) -> Iterator[Cells]:
    import openpyxl

    try:
        with path.open("rb") as file:
            if sum(record.file_size for record in zipfile.ZipFile(file).infolist()) > MAX_SHEET_BYTES:
                raise UserError(path, "unpacks to over the limit of 1 GiB", "Save it as CSV in UTF-8")

            def rows_of(sheet: int) -> Iterator[Cells]:
                book.worksheets[sheet].reset_dimensions()
                for number, values in enumerate(book.worksheets[sheet].iter_rows(values_only=True), 1):
                    yield number, ["" if value is None else str(value) for value in values]

            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = range(len(book.worksheets))
            filled = [s for s in sheets if any(has_sinhala("".join(cells)) for _, cells in rows_of(s))]
            if len(filled) > 1:
                names = ", ".join(printable(book.worksheets[sheet].title) for sheet in filled)
                raise UserError(path, f"has Sinhala on several sheets ({names})", "Save each as its own file")
            yield from rows_of(filled[0] if filled else 0)
    except (zipfile.BadZipFile, LookupError, ValueError, SyntaxError, OSError):
        raise UserError(
            path, "is a zip but no readable .xlsx", "Save it as .xlsx, or as CSV in UTF-8"
        ) from None


def _json_table(path: Path) -> Table:
    keys: list[str] = []
    places: dict[str, int] = {}

    def rows(records: Iterable[tuple[int, object]]) -> Iterator[Cells]:
        for number, record in records:
            values = dict(_flatten(record, ""))
            for key in values:
                if places.setdefault(key, len(keys)) == len(keys):
                    keys.append(key)
            if len(keys) > 1000:
                raise UserError(
                    path, "has over the limit of 1,000 fields", "Give one flat record an utterance"
                )
            yield number, [values.get(key, "") for key in keys]

    start = [line.strip() for _, line in islice(read_lines(path, MAX_JSON_BYTES), 2)]
    if len(start) == 2 and start[0][-1] in "}]" and start[1][0] == start[0][0]:
        return Table(
            "JSON Lines", lambda: rows((n, _parse_json(t, path, n)) for n, t in read_lines(path)), keys=keys
        )
    if path.stat().st_size > MAX_JSON_BYTES:
        raise UserError(path, "is over the limit of 64 MiB for one JSON document", "Save it as JSON Lines")
    text, reached = [], 1
    for number, line in read_lines(path, MAX_JSON_BYTES):
        # Blank lines are put back, so that the parser's line numbers are the file's.
        text.append("\n" * (number - reached) + line)
        reached = number
    records = _records(_parse_json("".join(text), path, 1))
    return Table("JSON", lambda: rows(enumerate(records, 1)), keys=keys)


def _parse_json(text: str, path: Path, line: int) -> object:
    try:
        return json.loads(text, strict=False, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        cause = f"line {line + error.lineno - 1} is not valid JSON ({error.msg})"
        raise UserError(path, cause, "Mend that line; JSON has no comments or trailing commas") from None
    except RecursionError:
        raise UserError(
            path, f"line {line} is nested too deeply", "Give one flat record an utterance"
        ) from None


def _records(document: object) -> list[object]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    nested = {key: value for key, value in document.items() if isinstance(value, dict | list) and value}
    # {"version": 1, "data": [...]} wraps its records.
    tables = [v for v in nested.values() if isinstance(v, list) and isinstance(v[0], dict | list)]
    if tables:
        return [record for table in tables for record in table]
    # pandas writes columns, as lists or keyed by row number.
    columns = {
        key: list(value.values()) if isinstance(value, dict) else value
        for key, value in nested.items()
        if not re.search(r"\d", key) and (isinstance(value, list) or all(map(str.isdigit, value)))
    }
    if len({len(column) for column in columns.values()}) == 1 and len(columns) == len(nested):
        if len(columns) == 1:
            return _records(*nested.values())
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    keyed = len(nested) == len(document) or all(
        isinstance(value, str) and (has_sinhala(value) or re.search(r"\d", key))
        for key, value in document.items()
    )
    return [{"(key)": key, "": value} for key, value in document.items()] if keyed else [document]


def _flatten(value: object, name: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        # An escape can spell half a surrogate pair, which cannot be written to a vocab.
        yield name or "text", value.encode(errors="ignore").decode()
    elif isinstance(value, dict | list) and depth < 4:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flatten(inner, f"{name}.{key}" if name else str(key), depth + 1)
