"""Runs one fine-tune, from its start or its last intact checkpoint to its finished weights."""

import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from sinhala_assets.convert.conversion import LICENCE_NOTE
from sinhala_assets.dataset.arrow import read_split
from sinhala_assets.errors import CircumstanceError, UserError, some
from sinhala_assets.files import copy, is_locked, locked, log, sha256_file
from sinhala_assets.model.device import Gpu, claimed_gpus
from sinhala_assets.model.f5 import require_torchaudio
from sinhala_assets.names import ARCHITECTURE, CHECKPOINT, DATASET, FINETUNED, VOCAB_FILE, WEIGHTS
from sinhala_assets.records import write_record
from sinhala_assets.settings import Settings, checked
from sinhala_assets.store import FINETUNE_RECORD, Build, BuildPlan, FinetuneManifest, FinetuneRecord, Store
from sinhala_assets.store.trained_data import list_clips, record_clips, recorded_clips
from sinhala_assets.text.parts import sentence_of
from sinhala_assets.text.tokens import looked_up, spell
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.train.backup import back_up, back_up_choices, backup_of, require_own_backup
from sinhala_assets.train.budget import plan_training
from sinhala_assets.train.checkpoints import (
    DIVERGED,
    OUT_OF_TIME,
    TRAINER_STATE,
    add_checkpoint,
    checkpoint_path,
    list_checkpoints,
    prune_checkpoints,
    read_losses,
)
from sinhala_assets.train.launcher import TrainerArguments, train, warmup_of
from sinhala_assets.train.models import find_finetuned
from sinhala_assets.train.own_settings import settings_to_record
from sinhala_assets.train.start import (
    GROWN_WEIGHTS,
    JOB,
    TRAINER_DIR,
    all_checkpoints,
    finished_checkpoint,
    grow,
    keep_held_out,
    last_intact_checkpoint,
    read_start,
    restore_own_files,
    start_of,
)
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.layout import data_bytes
from sinhala_assets.weights.writers import write_safetensors

VERSION = "1"
_FOR_THE_TRAINER = {field.name for field in fields(TrainerArguments)} - {"vocab", "architecture", "backup"}


@dataclass(frozen=True)
class Job:
    """A fine-tune that is ready to train. `weights` are its starting weights, or None if it resumes."""

    store: Store
    settings: Settings
    folder: Path
    start: FinetuneRecord
    dataset: Build
    weights: Path | None
    deadline: float | None = None


def recipe(settings: Settings) -> dict[str, Any]:
    """Returns the settings that a finished fine-tune's manifest names."""
    return settings.model_dump(
        include={"updates", "learning_rate", "batch_frames", "seed", "accumulate", "precision"}
    )


def prepare_finetune(
    store: Store, settings: Settings, checkpoint: Build, dataset: Build, parent: str, is_finished: bool
) -> Job | None:
    """Finds where a fine-tune starts, and checks its vocab. Returns None if there is nothing to train."""
    folder = store.folder(FINETUNED, settings.name)
    start = read_start(folder)
    has_begun = any(
        path.exists() for path in (folder / TRAINER_DIR / TRAINER_STATE, folder / WEIGHTS)
    ) or bool(all_checkpoints(folder))
    if has_begun and not start:
        raise UserError(
            folder / FINETUNE_RECORD, "is damaged or gone, and no checkpoint has a copy", "Set another `name`"
        )
    if parent and start and has_begun and parent != start.parent:
        raise UserError(folder, f"has begun, and not from {parent}", "Set `name` to a new one")
    if start and is_finished:
        return None
    splits = (dataset.folder / name for name in dataset.state.files if name.endswith("raw.arrow"))
    needed = {
        token for arrow in splits for example in read_split(arrow.parent) for token in looked_up(example.text)
    }
    weights = None
    if start and has_begun:
        if not start.parent and start.start != start_of(checkpoint).start:
            log.info(
                "Going on from the checkpoint and vocab that '%s' began with, not the current ones",
                folder.name,
            )
    elif parent := parent or (start.parent if start else ""):
        model = find_finetuned(store, checked({"name": parent}, store.root, "`from`")["name"])
        log.info("Starting from %s", model.about)
        hashes = grow(model.folder, model.checkpoint.path, needed, settings.seed, folder)
        start = replace(model.origin, start=hashes, parent=parent, data=model.checkpoint.data)
        for key in start.data:
            record_clips(folder, key, recorded_clips(store, model.folder, key))
        weights = folder / GROWN_WEIGHTS
    else:
        start = start_of(checkpoint)
        weights = checkpoint.path
    restore_own_files(store, folder, start)
    if unknown := sorted(needed.difference(read_vocab(folder / VOCAB_FILE).tokens)):
        raise _needs_tokens(store, settings, unknown, has_begun)
    return Job(store, settings, folder, start, dataset, weights)


def _needs_tokens(store: Store, settings: Settings, unknown: list[str], has_begun: bool) -> UserError:
    cause = f"has a vocab without tokens that the kept rows need: {some([*map(spell, unknown)], 15)}"
    remedy = f"Run `{store.command('finetune')}`, which converts again first"
    if has_begun:
        old, new = map(shlex.quote, (settings.name, f"{settings.name[:58]}-2"))
        remedy = (
            "Exclude those rows; or to start from this voice with its vocab grown, "
            f"run it again with `from` {old} `name` {new}"
        )
    return UserError(store.folder(FINETUNED, settings.name), cause, remedy)


def run(job: Job, lock: int, on_start: Callable[[], None], on_progress: Callable[[], None]) -> Build | None:
    """Trains, and returns the finished fine-tune, or None if it diverged or reached its deadline.

    `on_start` is called once nothing can refuse the run any more. Only then is its record changed.
    """
    require_torchaudio()
    with claimed_gpus(job.settings.processes) as gpus:
        return _run(job, lock, gpus, on_start, on_progress)


def _run(
    job: Job, lock: int, gpus: list[Gpu], on_start: Callable[[], None], on_progress: Callable[[], None]
) -> Build | None:
    folder = job.folder
    work = job.folder / TRAINER_DIR
    settings = job.settings
    read_losses(work, warn=True)
    reached = (0, job.weights) if job.weights else last_intact_checkpoint(folder)
    if not reached:
        raise UserError(
            folder, "has no intact checkpoint left", "Set another `name`, or move the folder away"
        )
    done, weights = reached
    job = replace(job, start=_with_data(job, done))
    backup = backup_of(settings)
    if backup:
        require_own_backup(folder, backup, done)
    if done < settings.updates:
        prune_checkpoints(work, done, settings.keep_saves)
        processes = _write_arguments(job, done, weights, len(gpus))
        _save_the_finished_voice(job)
        (work / DIVERGED).unlink(missing_ok=True)
        (work / OUT_OF_TIME).unlink(missing_ok=True)
    on_start()
    write_record(folder / FINETUNE_RECORD, job.start)
    if backup:
        back_up_choices(job.store, backup)
        if done:
            back_up(folder, backup)
    if done < settings.updates:
        resume = f"{job.store.remedy(FINETUNED, settings.name)}, to resume it"
        try:
            train(folder / JOB, processes, lock, on_progress, gpus)
        except BaseException as error:
            if not isinstance(error, UserError):
                last = max([done, *(checkpoint.update for checkpoint in list_checkpoints(work))])
                saved = f"is saved at update {last}" if last else "had made no update yet"
                ending = f"The fine-tune {saved}. {resume}."
                log.info(ending)
                error.add_note(ending)
            raise
        if (work / DIVERGED).exists():
            return None
        last_checkpoint = next((s for s in list_checkpoints(work) if s.update == settings.updates), None)
        if not last_checkpoint and (work / OUT_OF_TIME).exists():
            return None
        if not last_checkpoint:
            raise CircumstanceError(folder, "its trainer was told to stop", resume)
        done = last_checkpoint.update
        weights = last_checkpoint.path
    return _finish(job, done, weights)


def use_finished(store: Store, settings: Settings, build: Build, on_start: Callable[[], None]) -> None:
    """Takes the place of `run` where nothing is left to train: it records the settings, and backs up."""
    backup = backup_of(settings)
    if backup:
        require_own_backup(build.folder, backup, max(c.update for c in all_checkpoints(build.folder)))
    on_start()
    if record := read_start(build.folder):
        write_record(build.folder / FINETUNE_RECORD, _with_settings(record, settings))
    if backup:
        back_up_choices(store, backup)
        back_up(build.folder, backup)


def _with_settings(record: FinetuneRecord, settings: Settings) -> FinetuneRecord:
    """Returns the record as used now, with these settings."""
    return replace(record, settings=settings_to_record(settings), used=time.time())


def _with_data(job: Job, done: int) -> FinetuneRecord:
    """Returns the record to train under: the data that it has heard, and the dataset that is next."""
    record = _with_settings(job.start, job.settings)
    key = job.dataset.key
    heard = next(
        (checkpoint.data for checkpoint in all_checkpoints(job.folder) if checkpoint.update == done),
        record.data,
    )
    if done >= job.settings.updates:
        return replace(record, data=heard)
    return replace(record, builds=record.builds | {DATASET: key}, data=[*(k for k in heard if k != key), key])


def _save_the_finished_voice(job: Job) -> None:
    """Keeps the finished weights as a checkpoint, since more training overwrites them and may end worse."""
    work = job.folder / TRAINER_DIR
    finished = finished_checkpoint(job.folder)
    if finished and not checkpoint_path(work, finished.update).exists() and finished.is_intact():
        sha256 = copy(finished.path, checkpoint_path(work, finished.update))
        add_checkpoint(
            work, finished.update, sha256, job.settings.keep_saves, replace(job.start, data=finished.data)
        )


def _write_arguments(job: Job, done: int, weights: Path, gpus: int) -> int:
    """Plans the training, and writes the trainer's arguments. Returns the number of processes."""
    folder = job.folder
    settings = job.settings
    (folder / TRAINER_DIR).mkdir(exist_ok=True)
    held_out = keep_held_out(folder, job.dataset, is_new=not done)
    unheard = {sentence_of(example.text) for example in read_split(held_out.folder)} if held_out else set()
    durations = [e.duration for e in read_split(job.dataset.folder) if sentence_of(e.text) not in unheard]
    if not durations:
        raise UserError(
            job.dataset.path, "has only sentences that this fine-tune holds out", "Set another `name`"
        )
    budget = plan_training(
        settings, durations, done, data_bytes(open_weights(weights).layout()), folder / TRAINER_DIR, gpus
    )
    record_clips(folder, job.dataset.key, list_clips(job.dataset), unheard)
    arguments = TrainerArguments(
        folder=str(folder / TRAINER_DIR),
        architecture=str(folder / ARCHITECTURE),
        vocab=str(folder / VOCAB_FILE),
        dataset=str(job.dataset.folder),
        weights=str(weights),
        held_out=str(held_out.folder) if held_out else "",
        validation_frames=held_out.plan.recipe["frames"] if held_out else 0,
        **settings.model_copy(update=vars(budget)).model_dump(include=_FOR_THE_TRAINER),
        record=job.start,
        tune=budget.tune,
        may_split=budget.may_split,
        deadline=job.deadline,
        backup=str(backup_of(settings) or ""),
    )
    write_record(folder / JOB, arguments)
    return budget.processes


def _finish(job: Job, updates: int, weights: Path) -> Build:
    folder = job.folder
    start = job.start
    ema = open_weights(weights)
    hashes = {name: sha256_file(folder / name) for name in (VOCAB_FILE, ARCHITECTURE)}
    hashes[WEIGHTS] = write_safetensors(folder / WEIGHTS, ema.layout(), ema.chunks, {"format": "pt"})
    (folder / GROWN_WEIGHTS).unlink(missing_ok=True)
    checkpoint = job.store.find(CHECKPOINT, start.builds.get(CHECKPOINT))
    inputs = {
        CHECKPOINT: checkpoint.identity if checkpoint else start.start.get(WEIGHTS, ""),
        DATASET: start.builds[DATASET],
    }
    manifest = FinetuneManifest(
        WEIGHTS,
        hashes,
        start.source,
        start.revision,
        start.stand_in,
        LICENCE_NOTE,
        updates,
        warmup_of(updates),
        start.data,
    )
    return Build.seal(folder, BuildPlan(FINETUNED, VERSION, recipe(job.settings), inputs), manifest)


def find_finished(store: Store, name: str, updates: int) -> Build | None:
    """Returns a fine-tune that is whole and has at least so many updates."""
    build = store.find(FINETUNED, name)
    if build and not build.rehash() and build.manifest(FinetuneManifest).updates >= updates:
        return build
    return None


@contextmanager
def claimed(folder: Path) -> Iterator[int]:
    """Locks a fine-tune's folder, and yields the lock. A new one that never began training is removed."""
    if is_locked(folder / ".lock"):
        raise CircumstanceError(folder, "is being trained right now", "Wait, or set another `name`")
    is_new = not folder.exists()
    with locked(folder / ".lock") as lock:
        try:
            yield lock
        finally:
            if is_new and not (folder / FINETUNE_RECORD).exists():
                shutil.rmtree(folder)
