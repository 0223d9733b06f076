"""The JSON files of a data folder, as typed records. Their keys, in this order, are the stored format."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from sinhala_assets.errors import DamagedError, UserError
from sinhala_assets.files import RemoteFile, sha256_json, write_json

FORMAT_VERSION = 1
T = TypeVar("T")
_adapter: Any = cache(TypeAdapter)


@dataclass(frozen=True)
class Plan:
    """All that a build is made from; its hash names the build. `inputs` are other builds' identities."""

    asset: str
    version: str
    recipe: dict[str, Any]
    inputs: dict[str, str]

    @property
    def key(self) -> str:
        return sha256_json(asdict(self))[:16]


@dataclass(frozen=True)
class Contents:
    """The main file, and each file's sha256. Each asset's subclass adds what its manifest says besides."""

    main: str
    files: dict[str, str]


@dataclass(frozen=True)
class LocalFile:
    digest: str
    path: str


@dataclass(frozen=True)
class HubFile:
    digest: str
    remote: RemoteFile


@dataclass(frozen=True)
class Origin:
    """Where a snapshot's files come from, by their names in the snapshot."""

    source: str
    commit: str | None
    main: str
    files: dict[str, LocalFile | HubFile]
    stand_in: bool


@dataclass(frozen=True)
class SnapshotManifest(Contents):
    origin: Origin
    revision: str


@dataclass(frozen=True)
class ModelManifest(Contents):
    """What the manifests of a checkpoint and of a fine-tune both start with."""

    source: str
    revision: str | None
    stand_in: bool


@dataclass(frozen=True)
class FinetuneManifest(ModelManifest):
    licence: str
    updates: int
    warmup: int


@dataclass(frozen=True)
class Verdict:
    """A check's outcome. `data` is kept for later steps."""

    passed: bool
    message: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass
class BuildState:
    """What changes while a build stays the same. `passed`: every blocking check has run and passed."""

    main: str
    files: dict[str, str]
    stamps: dict[str, list[int] | None]
    verdicts: dict[str, Verdict]
    passed: bool
    used: float


@dataclass
class Pointer:
    """The key of one build for each asset. Builds that a pointer names are never pruned."""

    builds: dict[str, str] = field(default_factory=dict)


@dataclass
class Publication(Pointer):
    time: float = 0.0
    revision: str = ""


@dataclass
class FinetuneStart(Pointer):
    """`start` has the hashes of the checkpoint's files that training began with."""

    start: dict[str, str] = field(default_factory=dict)
    # The first release recorded none of these. `parent` is the fine-tune that it was started from.
    source: str = ""
    revision: str | None = None
    stand_in: bool = False
    parent: str = ""


@dataclass
class RunState(Pointer):
    """What the steps of one run share, in whichever processes they run."""

    settings: dict[str, Any] | None = None
    reused: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    saved: bool = False


def read_record(path: Path, kind: type[T]) -> T:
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
    """None where it is absent or damaged, for a record that the next run writes again."""
    with suppress(DamagedError):
        return read_record(path, kind)
    return None


def write_record(path: Path, *records: Any) -> str:
    """Writes the fields of all `records` as one JSON object, and returns its sha256."""
    document = {"format_version": FORMAT_VERSION}
    for record in records:
        document |= asdict(record)
    return write_json(path, document)
