"""Finds a data folder's models: the converted one, and each fine-tune's checkpoints."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.errors import DamagedError, UserError, first_few
from sinhala_assets.files import log
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.names import CHECKPOINT, DATASET, FINETUNED, SNAPSHOT, WEIGHTS
from sinhala_assets.settings import Settings, validated
from sinhala_assets.store import Build, FinetuneRecord, Store
from sinhala_assets.store.trained_data import DatasetClip, list_clips, recorded_clips
from sinhala_assets.train.checkpoints import Checkpoint
from sinhala_assets.train.finetune import all_finetunes, finetune_named, start_of


@dataclass(frozen=True)
class SavedModel:
    """Weights to speak with. `folder` has their vocab and architecture. `clips` are its data."""

    name: str | None
    about: str
    folder: Path
    checkpoint: Checkpoint
    origin: FinetuneRecord
    snapshot: Build | None
    clips: list[DatasetClip]

    def vocoder(self, store: Store, given: str | None) -> Vocoder:
        """Returns the vocoder that the user gave, or else its snapshot's."""
        if given:
            return Vocoder(Path(given))
        if not self.snapshot:
            cause = "its snapshot is gone or damaged, and the vocoder with it"
            raise UserError(self.folder, cause, "Set `vocoder` to IndicF5's weights")
        return Vocoder(store.verified(self.snapshot).path)


def find_converted(store: Store) -> SavedModel:
    """Finds the published checkpoint, which has not been fine-tuned."""
    key = store.publication().builds.get(CHECKPOINT)
    if not key:
        raise UserError(store.current, "holds no checkpoint yet", f"Run `{store.command('run')}`")
    build = store.read(CHECKPOINT, key)
    snapshot = store.input_of(build, SNAPSHOT)
    dataset = store.find_intact(DATASET, store.latest().get(DATASET))
    checkpoint = Checkpoint(0, build.path, build.sha256)
    clips = list_clips(dataset) if dataset else []
    return SavedModel(None, "the converted model", build.folder, checkpoint, start_of(build), snapshot, clips)


def find_finetuned(store: Store, name: str, update: int | None = None) -> SavedModel:
    """Finds a fine-tune's checkpoint of the given update, or else its best. It need not be finished."""
    validated({"name": name}, store.root, "the fine-tune")
    finetune = finetune_named(store, name)
    folder = finetune.folder
    resume = f"Run `{store.command('finetune', f'--name={name}')}`"
    updates = finetune.updates()
    record = finetune.record()
    others = [other.name for other in all_finetunes(store)]
    if others and name not in others:
        raise UserError(folder, "holds no finished fine-tune", f"Name one of {first_few(others, 20)}")
    if not updates or not record:
        raise UserError(folder, "holds no finished fine-tune, and no saved weights", resume)
    wanted = [checkpoint for checkpoint in finetune.checkpoints() if update in (None, checkpoint.update)]
    if not wanted:
        remedy = f"Set `update` to one of {first_few([*map(str, updates)], 20)}"
        raise UserError(folder, f"has no weights of update {update}", remedy)
    checkpoint = next(filter(Checkpoint.is_intact, wanted), None)
    if not checkpoint:
        raise DamagedError(wanted[0].path, "changed after it was written, or is gone", resume)
    finetune.restore_own_files(store, record)
    about = f"the fine-tune '{name}' at update {checkpoint.update}"
    losses = finetune.losses()
    if update is None and checkpoint.update in losses:
        loss = f"validation loss, {losses[checkpoint.update]:.4f}"
        about += f" (the best of its checkpoints by {loss}; the last is {updates[-1]})"
    finished = store.find(FINETUNED, name) and finetune.finished()
    if not finished or max([*losses, *updates]) > finished.update:
        about += ", whose training is not finished"
    snapshot = store.find(SNAPSHOT, record.builds.get(SNAPSHOT)) or _same_snapshot(store, record)
    clips = clips_of(store, folder, checkpoint.data)
    return SavedModel(name, about, folder, checkpoint, record, snapshot, clips)


def _same_snapshot(store: Store, record: FinetuneRecord) -> Build | None:
    """After a restore from a backup, local weights may be at another path, and so under another key."""
    same = (build for build in store.builds(CHECKPOINT) if build.sha256 == record.start[WEIGHTS])
    return next(filter(None, (store.input_of(build, SNAPSHOT) for build in same)), None)


def clips_of(store: Store, folder: Path, data: list[str]) -> list[DatasetClip]:
    """Lists the clips of a checkpoint's datasets, the latest dataset first. A clip may be in several."""
    return [clip for key in reversed(data) for clip in recorded_clips(store, folder, key)]


def distinct(clips: Iterable[DatasetClip]) -> list[DatasetClip]:
    """Keeps the first of each clip. Its path and its text may differ between datasets."""
    first: dict[object, DatasetClip] = {}
    for clip in clips:
        first.setdefault((clip.id, clip.speaker, round(clip.duration, 3)), clip)
    return list(first.values())


def heard_speakers(clips: list[DatasetClip]) -> dict[str, float]:
    """Returns the hours that each speaker was trained on, the most first."""
    hours: dict[str, float] = defaultdict(float)
    for clip in distinct(clip for clip in clips if not clip.held_out):
        hours[clip.speaker] += clip.duration / 3600
    return dict(sorted(hours.items(), key=lambda item: -item[1]))


def default_name(store: Store, last_named: str) -> str | None:
    """Picks the fine-tune last named, else the last that saved weights, and logs the others."""
    saved = {}
    for finetune in all_finetunes(store):
        if finetune.checkpoints():
            saved[finetune.name] = finetune.folder.stat().st_mtime
        elif finetune.work.exists():
            resume = store.command("finetune", f"--name={finetune.name}")
            fact = f"The fine-tune '{finetune.name}' is not finished and has no weights yet"
            log.warning("%s. `%s` goes on with it.", fact, resume)
    chosen = last_named if last_named in saved else max(saved, key=saved.__getitem__, default=None)
    if others := sorted(saved.keys() - {chosen}):
        log.info("Other fine-tunes, which can be chosen by name: %s", first_few(others))
    return chosen


def choose_model(store: Store, settings: Settings, name: str, update: int | None = None) -> SavedModel:
    """Finds the named fine-tune, or with no name the last one trained."""
    return find_finetuned(store, name or default_name(store, settings.name) or settings.name, update)
