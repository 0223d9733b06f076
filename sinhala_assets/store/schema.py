"""The JSON files of a data folder, as typed records. Their keys, in this order, are the stored format."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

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
        """The name of its build's folder."""
        return sha256_json(asdict(self))[:16]

    def differences(self, recipe: dict[str, Any]) -> list[str]:
        """Lists the keys that have another value in that recipe."""
        return [key for key in recipe | self.recipe if recipe.get(key) != self.recipe.get(key)]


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
    data: list[str] = field(default_factory=list)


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

    @classmethod
    def cannot_tell(cls, why: str) -> Self:
        """Returns the verdict of a check that has too little to go by."""
        return cls(False, f"cannot tell: {why}", doubt=Doubt.CANNOT_TELL)


@dataclass
class BuildState:
    """What changes while a build stays the same. `passed` is what `Build.is_usable` gives."""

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
    """finetune.json: what a fine-tune began and was last trained with. Each checkpoint has a copy."""

    # The hashes of its starting weights, vocab and architecture.
    start: dict[str, str] = field(default_factory=dict)
    source: str = ""
    revision: str | None = None
    stand_in: bool = False
    # The fine-tune that it was started from.
    parent: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    # The keys of all the datasets that it has trained on, the last one last.
    data: list[str] = field(default_factory=list)
    # Set where its checkpoints did not record their data, so that `data` may be wrong for them.
    data_is_assumed: bool = False
    used: float = 0.0


@dataclass
class RunState(Pointer):
    """What the steps of one run share, in whichever processes they run."""

    settings: dict[str, Any] | None = None
    # The part of `settings` that is the fine-tune's own, and whether settings.toml has other values.
    own: dict[str, Any] = field(default_factory=dict)
    has_changes: bool = False
    # The revision of a conversion that has passed, and waits to be published.
    to_publish: str | None = None
    reused: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    saved: bool = False
