"""The JSON files of a data folder, as typed records. Their keys, in this order, are the stored format."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from sinhala_assets.files import RemoteFile, sha256_json
from sinhala_assets.records import Contents, ModelManifest


@dataclass(frozen=True)
class BuildPlan:
    """All that a build is made from; its hash names the build. `inputs` are other builds' identities.

    A new recipe key renames every build, unless it is left out while it has its default value.
    """

    asset: str
    version: str
    recipe: dict[str, Any]
    inputs: dict[str, str]

    @property
    def key(self) -> str:
        return sha256_json(asdict(self))[:16]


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
class FinetuneManifest(ModelManifest):
    licence: str
    updates: int
    warmup: int


class Doubt(StrEnum):
    """Why a check that did not pass holds nothing back."""

    CANNOT_TELL = "cannot tell"
    OVERRULED = "overruled"


@dataclass(frozen=True)
class Verdict:
    """A check's outcome. `data` is kept for later steps."""

    passed: bool
    message: str
    data: dict[str, Any] = field(default_factory=dict)
    doubt: Doubt | None = None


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
class FinetuneRecord(Pointer):
    """finetune.json. `start` has the hashes of the files that it began with, and `parent` its `--from`."""

    start: dict[str, str] = field(default_factory=dict)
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
