"""The JSON of tools that transcribe: Whisper's segments, and Label Studio's tasks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from sinhala_assets.errors import UserError
from sinhala_assets.transcripts.layouts.json_records import read_document
from sinhala_assets.transcripts.layouts.table import Cells, Table, fixed_table

WHISPER = "Whisper's segments"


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
    """As openai-whisper, WhisperX and OpenAI's verbose_json write it."""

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
