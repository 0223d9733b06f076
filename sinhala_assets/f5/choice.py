"""Which of a data folder's models speaks, and the vocoder and reference clip that go with it."""

from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.errors import UserError, some
from sinhala_assets.f5.reference import choose_reference
from sinhala_assets.f5.vocoder import Vocoder
from sinhala_assets.files import log
from sinhala_assets.names import CHECKPOINT, DATASET, FINETUNED, SNAPSHOT
from sinhala_assets.store.build import STATE, Build
from sinhala_assets.store.folder import FINETUNE_START, Store
from sinhala_assets.store.records import FinetuneManifest, ModelManifest, Pointer, find_record


@dataclass(frozen=True)
class Model:
    """`folder` has the vocab and the architecture. The snapshot and the dataset are None if they are gone."""

    folder: Path
    weights: Path
    sha256: str
    origin: ModelManifest
    name: str | None
    update: int
    snapshot: Build | None
    dataset: Build | None

    def __str__(self) -> str:
        return f"the fine-tune '{self.name}' at update {self.update}" if self.name else "the converted model"

    def vocoder(self, store: Store, given: str | None) -> Vocoder:
        if given:
            return Vocoder(Path(given))
        if not self.snapshot:
            cause = "its snapshot is gone or damaged, and the vocoder with it"
            raise UserError(self.folder, cause, "Set `vocoder` to IndicF5's weights")
        return Vocoder(store.whole(self.snapshot).path)

    def reference(self, store: Store) -> tuple[Path, str]:
        if not self.dataset:
            cause = "has no dataset to take a reference clip from"
            raise UserError(self.folder, cause, "Give `ref_audio` and `ref_text`")
        return choose_reference(store.whole(self.dataset).folder)


def converted_model(store: Store) -> Model:
    if not (key := store.publication().builds.get(CHECKPOINT)):
        raise UserError(store.current, "holds no checkpoint yet", f"Run `{store.command('run')}`")
    build = store.whole(store.open(CHECKPOINT, key))
    snapshot = store.find(SNAPSHOT, build.plan.inputs[SNAPSHOT])
    dataset = store.find(DATASET, store.latest().builds.get(DATASET))
    return Model(
        build.folder, build.path, build.sha256, build.manifest(ModelManifest), None, 0, snapshot, dataset
    )


def finetuned_model(store: Store, name: str) -> Model:
    folder = store.folder(FINETUNED, name)
    if not (folder / STATE).exists():
        remedy = f"Run `{store.command('finetune', f'--name={name}')}`"
        raise UserError(folder, "holds no finished fine-tune", remedy)
    build = store.whole(store.open(FINETUNED, name))
    manifest = build.manifest(FinetuneManifest)
    kept = (find_record(folder / FINETUNE_START, Pointer) or Pointer()).builds
    dataset = store.find(DATASET, build.plan.inputs[DATASET]) or store.find(DATASET, kept.get(DATASET))
    snapshot = store.find(SNAPSHOT, kept.get(SNAPSHOT))
    return Model(folder, build.path, build.sha256, manifest, name, manifest.updates, snapshot, dataset)


def default_name(store: Store, last_named: str) -> str | None:
    """The fine-tune last named, else the last that was finished. Says which others it passes over."""
    home = store.folder(FINETUNED, "")
    finished = {path.parent.name for path in home.glob(f"*/{STATE}")}
    begun = {path.parent.name for path in home.glob("*/trainer")}
    newest = next((build.key for build in store.builds(FINETUNED)), None)
    chosen = last_named if last_named in finished else newest
    for name in sorted(begun - finished):
        resume = store.command("finetune", f"--name={name}")
        log.warning(
            "The fine-tune '%s' is not finished, and is passed over. `%s` goes on with it.", name, resume
        )
    if others := sorted(finished - {chosen}):
        log.info("Other fine-tunes, which can be chosen by name: %s", some(others))
    return chosen
