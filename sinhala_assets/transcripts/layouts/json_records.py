"""JSON and JSON Lines, with NeMo's manifests, Whisper's segments and Label Studio's tasks."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from sinhala_assets.errors import UserError
from sinhala_assets.text.decoding import read_lines
from sinhala_assets.text.tokens import has_sinhala
from sinhala_assets.transcripts.layouts.table import Cells, Table, fixed_table

MAX_JSON_BYTES = 64 << 20
_FLAT = "Give one flat record an utterance"
WHISPER = "Whisper's segments"


def read_nemo(path: Path) -> Table:
    """Reads a NeMo manifest. A record with an `offset` is a part of a longer recording."""
    table = read_json(path)

    def rows() -> Iterator[Cells]:
        for line, cells in table.rows():
            record = dict(zip(table.keys, cells, strict=True))
            start = record.get("offset", "")
            end = ""
            if start and record.get("duration"):
                try:
                    end = str(float(start) + float(record["duration"]))
                except ValueError:
                    cause = f"line {line} has an offset or a duration that is no number"
                    raise UserError(path, cause, "Give both in seconds") from None
            speaker = record.get("speaker") or record.get("speaker_id", "")
            text = record.get("normalized_text") or record.get("text", "")
            yield line, ["", text, record.get("audio_filepath", ""), speaker, start, end]

    return fixed_table("NeMo manifest", rows)


def read_json(path: Path) -> Table:
    """Reads JSON or JSON Lines, with a column for each field."""
    keys: list[str] = []
    places: dict[str, int] = {}

    def rows(records: Iterable[tuple[int, object]]) -> Iterator[Cells]:
        for number, record in records:
            values = dict(_flatten(record, ""))
            for key in values:
                if places.setdefault(key, len(keys)) == len(keys):
                    keys.append(key)
            if len(keys) > 1000:
                raise UserError(path, "has over the limit of 1,000 fields", _FLAT)
            yield number, [values.get(key, "") for key in keys]

    if is_json_lines(path):
        return Table(
            "JSON Lines", lambda: rows((n, _parse_json(t, path, n)) for n, t in read_lines(path)), keys=keys
        )
    records = _records(read_document(path))
    return Table("JSON", lambda: rows(enumerate(records, 1)), keys=keys)


def is_json_lines(path: Path) -> bool:
    """Says whether each line is a document of its own."""
    start = [line.strip() for _, line in islice(read_lines(path, MAX_JSON_BYTES), 2)]
    return len(start) == 2 and start[0][-1] in "}]" and start[1][0] == start[0][0]


def read_document(path: Path) -> object:
    """Parses a file of one JSON document. Its numbers stay as they are written."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise UserError(path, "is over the limit of 64 MiB for one JSON document", "Save it as JSON Lines")
    text = []
    reached = 1
    for number, line in read_lines(path, MAX_JSON_BYTES):
        # Blank lines are put back, so that the parser's line numbers are the file's.
        text.append("\n" * (number - reached) + line)
        reached = number
    return _parse_json("".join(text), path, 1)


def _parse_json(text: str, path: Path, line: int) -> object:
    try:
        return json.loads(text, strict=False, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        cause = f"line {line + error.lineno - 1} is not valid JSON ({error.msg})"
        raise UserError(path, cause, "Fix that line; JSON has no comments or trailing commas") from None
    except RecursionError:
        raise UserError(path, f"line {line} is nested too deeply", _FLAT) from None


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


def _table(layout: str, path: Path, rows: Iterator[list[Any]]) -> Table:
    try:
        cells: list[Cells] = [
            (number, [cell.encode(errors="ignore").decode() for cell in row])
            for number, row in enumerate(rows, 1)
        ]
    except (LookupError, TypeError, AttributeError, ValueError):
        raise UserError(path, f"does not hold {layout}", "Export it again, or set `layout` to json") from None
    return fixed_table(layout, lambda: iter(cells))


def read_whisper(path: Path) -> Table:
    """Reads the segments that openai-whisper, WhisperX and OpenAI's verbose_json write."""

    def rows(document: Any) -> Iterator[list[Any]]:
        for segment in document["segments"]:
            yield ["", segment["text"], "", segment.get("speaker") or "", segment["start"], segment["end"]]

    return _table(WHISPER, path, rows(read_document(path)))


def read_label_studio(path: Path) -> Table:
    """Takes each task's last annotation that was not cancelled, and never a model's prediction."""

    def rows(document: Any) -> Iterator[list[Any]]:
        for task in document if isinstance(document, list) else [document]:
            data = task["data"]
            clip = _clip_name(data.get("audio") or data.get("audio_url") or next(iter(data.values())))
            done = [one for one in task.get("annotations") or () if not one.get("was_cancelled")]
            values = [result.get("value", {}) for result in done[-1]["result"]] if done else []
            for value in [value for value in values if "text" in value] or [{"text": ""}]:
                text = value["text"] if isinstance(value["text"], str) else " ".join(value["text"])
                yield ["", text, clip, "", value.get("start", ""), value.get("end", "")]

    return _table("Label Studio's tasks", path, rows(read_document(path)))


def _clip_name(address: str) -> str:
    parts = urlsplit(address)
    # Local storage is served as /data/local-files/?d=PATH.
    return parse_qs(parts.query).get("d", [unquote(parts.path)])[0]
