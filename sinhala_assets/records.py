"""Reads and writes the versioned JSON files of data folders and voice folders."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from sinhala_assets.errors import DamagedError, UserError
from sinhala_assets.files import write_json

FORMAT_VERSION = 1
T = TypeVar("T")
_adapter: Any = cache(TypeAdapter)
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Contents:
    """The main file, and each file's sha256. Each asset's subclass adds what its manifest says besides."""

    main: str
    files: dict[str, str]


@dataclass(frozen=True)
class ModelManifest(Contents):
    """What the manifests of a checkpoint and of a fine-tune both start with."""

    source: str
    revision: str | None
    stand_in: bool


def read_record(path: Path, kind: type[T]) -> T:
    """Reads a JSON file as that type. It raises DamagedError if it is gone or is not that."""
    remedy = "Materialize its asset again"
    try:
        document = json.loads(path.read_bytes())
        version = document.get("format_version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            cause = f"has format version {version}, and this release reads {FORMAT_VERSION}"
            raise UserError(path, cause, "Upgrade sinhala-assets, or use another data folder")
        record: T = _adapter(kind).validate_python(document)
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedError(path, "is gone", remedy) from None
    except (ValueError, RecursionError):
        raise DamagedError(path, "is damaged: it is not the JSON that was written", remedy) from None
    return record


def find_record(path: Path, kind: type[T]) -> T | None:
    """Reads a JSON file as that type, or returns None if it is gone or damaged."""
    with suppress(DamagedError):
        return read_record(path, kind)
    return None


def write_record(path: Path, *records: Any) -> str:
    """Writes the fields of all `records` as one JSON object, and returns its sha256."""
    document = {"format_version": FORMAT_VERSION}
    for record in records:
        document |= asdict(record)
    return write_json(path, document)
