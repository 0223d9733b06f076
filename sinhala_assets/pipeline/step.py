"""What every asset has in common: inputs that have passed, a recipe, a build, and checks on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from sinhala_assets.errors import CircumstanceError, UserError, from_os_error, some
from sinhala_assets.f5.architecture import Architecture, load_architecture
from sinhala_assets.f5.bridge import describe_ema
from sinhala_assets.files import sha256_json
from sinhala_assets.pipeline.display import Metadata
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, Store, Written
from sinhala_assets.text.transcripts import corpus_files
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.layout import Comparison

SNAPSHOT, VOCAB, CHECKPOINT = "indicf5_snapshot", "sinhala_vocab", "ema_checkpoint"
Q4NX, REPORT, PAIR_REPORT = "q4nx_model", "q4nx_validation_report", "q4nx_pair_report"
DATASET, FINETUNED = "training_dataset", "finetuned_model"
UPSTREAM, CORPUS, REFERENCE = "indicf5_upstream", "sinhala_corpus", "q4nx_reference"


@dataclass(frozen=True)
class Verdict:
    """`data` is kept with the build, for later steps."""

    passed: bool
    message: str
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Check:
    """The step's method of this name returns a Verdict, or fails by raising UserError."""

    name: str
    description: str
    blocking: bool = True


def identity(asset: str, build: Build) -> str:
    """What dependents are built from: content, so that a rebuild to the same bytes goes no further."""
    return build.key if asset in (SNAPSHOT, DATASET) else build.sha256


class Step(ABC):
    name: ClassVar[str]
    # Raise it when the same inputs would give other bytes or verdicts; the schedule then rebuilds.
    version: ClassVar[str]
    group: ClassVar[str]
    description: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    outside: ClassVar[tuple[str, ...]] = ()
    # Training stands on `current`, not on a later build that failed further down.
    prefers_published: ClassVar[bool] = False
    checks: ClassVar[tuple[Check, ...]] = ()

    def __init__(self, store: Store, settings: Settings, run_id: str = "") -> None:
        self.store, self.settings, self.run_id = store, settings, run_id

    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """All that the output depends on, other assets aside, as JSON. Quick enough for a tick."""

    @abstractmethod
    def write(self, folder: Path) -> Written: ...

    @abstractmethod
    def describe(self, build: Build) -> Metadata: ...

    @cached_property
    def architecture(self) -> Architecture:
        return load_architecture(self.settings.architecture)

    @cached_property
    def inputs(self) -> dict[str, Build]:
        """Dagster lets a step be selected alone after a failed check, so the step has to refuse."""
        builds = {}
        for asset in self.needs:
            build = self.store.seen_by(self.run_id, asset, self.prefers_published)
            remedy = f"Materialize {asset} with its checks first, or run `sinhala-assets run`"
            if build is None:
                raise UserError(asset, "has not been built in this data folder", remedy)
            if not build.passed:
                raise UserError(build.path, f"{asset} has not passed its checks", remedy)
            if altered := build.altered():
                raise CircumstanceError(build.folder, f"{some(altered)} changed after it was checked", remedy)
            builds[asset] = build
        return builds

    def made_from(self) -> dict[str, str]:
        return {asset: identity(asset, build) for asset, build in self.inputs.items()}

    def make(self) -> tuple[Build, bool]:
        """The build, and whether it was there already. The caller holds the store's lock."""
        recipe = self.recipe()

        def write(folder: Path) -> Written:
            written = self.write(folder)
            if self.recipe() != recipe:
                raise CircumstanceError(self.name, "an input changed while it was being read", "Run again")
            return written

        origin = {"asset": self.name, "version": self.version, "recipe": recipe, "inputs": self.made_from()}
        build, reused = self.store.obtain(origin, write)
        self.store.note(self.run_id, self.name, build)
        return build, reused

    def verify(self, build: Build, names: list[str], trust_earlier: bool) -> dict[str, tuple[Verdict, bool]]:
        """Each check's verdict, and whether it is an earlier pass on these same bytes."""
        results, verdicts = {}, build.verdicts
        for name in names:
            earlier = trust_earlier and bool(verdicts.get(name, {}).get("passed"))
            verdict = Verdict(**verdicts[name]) if earlier else self._evaluate(getattr(self, name), build)
            results[name], verdicts[name] = (verdict, earlier), asdict(verdict)
        passed = all(verdicts.get(check.name, {}).get("passed") for check in self.checks if check.blocking)
        if verdicts != build.verdicts or passed != build.passed:
            build.update(verdicts=verdicts, passed=passed)
        return results

    def _evaluate(self, check: Callable[[Build], Verdict], build: Build) -> Verdict:
        try:
            return check(build)
        except CircumstanceError:
            raise
        except UserError as error:
            return Verdict(False, str(error))
        except FileNotFoundError as error:
            return Verdict(False, str(from_os_error(error)))

    def corpus_recipe(self) -> dict[str, Any]:
        files = [file for path in self.settings.corpus_paths for file in corpus_files(path)]
        digest = sha256_json([(str(file), self.store.digest(file)) for file in files]) if files else None
        return {"corpus": digest, "text_column": self.settings.text_column}

    def real_ema(self, tokens: int) -> tuple[Layout, list[str]]:
        """The layout of f5-tts's own model, and its embeddings. Remembered, as importing f5-tts is slow."""
        key = [f5_versions(), self.architecture.flags, tokens]
        ema = self.store.remembered(key, lambda: describe_ema(self.architecture, tokens))
        return {name: (dtype, tuple(shape)) for name, (dtype, shape) in ema["tensors"].items()}, ema[
            "embeddings"
        ]


def f5_versions() -> dict[str, str]:
    return {package: version(package) for package in ("f5-tts", "ema-pytorch", "x-transformers")}


def require_equal(subject: object, layout: Layout, reference: Layout, what: str, remedy: str) -> None:
    comparison = Comparison(layout, reference)
    if not comparison.matches:
        differences = "; ".join(comparison.differences(15)) or "it holds no tensors"
        raise UserError(subject, f"does not have the layout of {what}: {differences}", remedy)


def require_unaltered(build: Build) -> None:
    if altered := build.altered():
        raise UserError(build.folder, f"{some(altered)} changed after it was written", "Materialize it again")
