"""Finds a data folder's models: the converted one, and each fine-tune's saves."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.errors import DamagedError, UserError, some
from sinhala_assets.files import log
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.names import CHECKPOINT, DATASET, FINETUNED, SNAPSHOT
from sinhala_assets.settings import Settings, checked
from sinhala_assets.store import Build, FinetuneRecord, Store
from sinhala_assets.store.trained_data import DatasetClip, list_clips, recorded_clips
from sinhala_assets.train.saves import Save, best_first, validation_losses
from sinhala_assets.train.start import TRAINER_DIR, all_saves, read_start, restore_own_files, start_of


@dataclass(frozen=True)
class SavedModel:
    """Weights to speak with. `folder` has their vocab and architecture. `clips` are its data."""

    name: str | None
    about: str
    folder: Path
    save: Save
    origin: FinetuneRecord
    snapshot: Build | None
    clips: list[DatasetClip]

    def vocoder(self, store: Store, given: str | None) -> Vocoder:
        if given:
            return Vocoder(Path(given))
        if not self.snapshot:
            cause = "its snapshot is gone or damaged, and the vocoder with it"
            raise UserError(self.folder, cause, "Set `vocoder` to IndicF5's weights")
        return Vocoder(store.verified(self.snapshot).path)


def find_converted(store: Store) -> SavedModel:
    if not (key := store.publication().builds.get(CHECKPOINT)):
        raise UserError(store.current, "holds no checkpoint yet", f"Run `{store.command('run')}`")
    build = store.read(CHECKPOINT, key)
    snapshot = store.find(SNAPSHOT, build.plan.inputs[SNAPSHOT])
    dataset = store.find(DATASET, store.latest().builds.get(DATASET))
    save, clips = (
        Save(0, build.path, build.sha256),
        list_clips(dataset) if dataset and not dataset.rehash() else [],
    )
    return SavedModel(None, "the converted model", build.folder, save, start_of(build), snapshot, clips)


def find_finetuned(store: Store, name: str, update: int | None = None) -> SavedModel:
    """Finds a fine-tune's save of the given update, or else its best. It need not be finished."""
    folder = store.folder(FINETUNED, name)
    resume = f"Run `{store.command('finetune', f'--name={name}')}`"
    saves, losses = all_saves(folder), validation_losses(folder / TRAINER_DIR)
    if not saves or not (start := read_start(folder)):
        raise UserError(folder, "holds no finished fine-tune, and no saved weights", resume)
    updates = sorted({save.update for save in saves})
    if update is not None and update not in updates:
        remedy = f"Set `update` to one of {some([*map(str, updates)], 20)}"
        raise UserError(folder, f"has no weights of update {update}", remedy)
    wanted = best_first((save for save in saves if update in (None, save.update)), losses)
    if not (save := next(filter(Save.is_intact, wanted), None)):
        raise DamagedError(wanted[0].path, "changed after it was written, or is gone", resume)
    restore_own_files(store, folder, start)
    about = f"the fine-tune '{name}' at update {save.update}"
    if update is None and save.update in losses:
        loss = f"validation loss, {losses[save.update]:.4f}"
        about += f" (the best of its saves by {loss}; the last is {updates[-1]})"
    finished = store.find(FINETUNED, name)
    if not finished or max(losses, default=0) > saves[0].update or updates[-1] > saves[0].update:
        about += ", whose training is not finished"
    snapshot = store.find(SNAPSHOT, start.builds.get(SNAPSHOT))
    return SavedModel(name, about, folder, save, start, snapshot, clips_of(store, folder, save.data))


def clips_of(store: Store, folder: Path, data: list[str]) -> list[DatasetClip]:
    """Lists the clips of a save's datasets, the latest dataset first. A clip may be in several."""
    return [clip for key in reversed(data) for clip in recorded_clips(store, folder, key)]


def distinct(clips: Iterable[DatasetClip]) -> list[DatasetClip]:
    """Keeps the first of each clip. Its path and its text may differ between datasets."""
    first: dict[object, DatasetClip] = {}
    for clip in clips:
        first.setdefault((clip.id, clip.speaker, round(clip.duration, 3)), clip)
    return list(first.values())


def heard_speakers(clips: list[DatasetClip]) -> dict[str, float]:
    """The hours that each speaker was trained on, the most first."""
    hours: dict[str, float] = defaultdict(float)
    for clip in distinct(clip for clip in clips if not clip.held_out):
        hours[clip.speaker] += clip.duration / 3600
    return dict(sorted(hours.items(), key=lambda item: -item[1]))


def default_name(store: Store, last_named: str) -> str | None:
    """Picks the fine-tune last named, else the last that saved weights, and logs the others."""
    folders = [
        path
        for path in store.folder(FINETUNED, "").glob("*")
        if (path / TRAINER_DIR).exists() or all_saves(path)
    ]
    saved = {folder.name: folder.stat().st_mtime for folder in folders if all_saves(folder)}
    chosen = last_named if last_named in saved else max(saved, key=saved.__getitem__, default=None)
    for name in sorted({folder.name for folder in folders} - saved.keys()):
        resume = store.command("finetune", f"--name={name}")
        log.warning(
            "The fine-tune '%s' is not finished and has no weights yet. `%s` goes on with it.", name, resume
        )
    if others := sorted(saved.keys() - {chosen}):
        log.info("Other fine-tunes, which can be chosen by name: %s", some(others))
    return chosen


def choose_model(store: Store, settings: Settings, name: str, update: int | None = None) -> SavedModel:
    """Finds the named fine-tune, or with no name the last one trained."""
    checked({"name": name or settings.name}, store.root, "the fine-tune")
    return find_finetuned(store, name or default_name(store, settings.name) or settings.name, update)
