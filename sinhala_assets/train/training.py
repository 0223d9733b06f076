"""Runs one fine-tune, from its start or its last intact checkpoint to its finished weights."""

import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sinhala_assets.convert.conversion import LICENCE_NOTE, Conversion
from sinhala_assets.dataset.arrow import read_split
from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import copy, log, sha256_file, write_chunks, write_json
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.model.device import claimed_gpus
from sinhala_assets.model.f5 import require_torchaudio
from sinhala_assets.names import ARCHITECTURE, CHECKPOINT, DATASET, FINETUNED, VOCAB_FILE, WEIGHTS
from sinhala_assets.records import write_record
from sinhala_assets.settings import Settings
from sinhala_assets.store import FINETUNE_RECORD, Build, BuildPlan, FinetuneManifest, FinetuneRecord, Store
from sinhala_assets.store.trained_data import list_clips, record_clips, recorded_clips
from sinhala_assets.text.parts import sentence_key
from sinhala_assets.text.tokens import f5_tokens, show_tokens
from sinhala_assets.text.vocab import build_vocab, read_vocab
from sinhala_assets.train.backup import back_up, back_up_choices, backup_of, require_own_backup
from sinhala_assets.train.budget import plan_training
from sinhala_assets.train.checkpoints import (
    OUT_OF_TIME,
    TRAINER_STATE,
    add_checkpoint,
    checkpoint_path,
    list_checkpoints,
    prune_checkpoints,
)
from sinhala_assets.train.finetune import Finetune, finetune_named, start_of
from sinhala_assets.train.journal import DIVERGED, read_losses
from sinhala_assets.train.launcher import TrainerArguments, train, warmup_of
from sinhala_assets.train.models import find_finetuned
from sinhala_assets.train.own_settings import OWN_SETTINGS
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.layout import data_bytes
from sinhala_assets.weights.writers import FOR_TORCH, write_safetensors

VERSION = "1"
_JOB = "trainer/job.json"
_GROWN_WEIGHTS = "trainer/start.safetensors"
_RECIPE = {"updates", "learning_rate", "batch_frames", "seed", "accumulate", "precision"}
# The settings that the trainer gets as they are.
_PASSED_ON = {
    "updates", "learning_rate", "seed", "precision", "checkpoint_activations", "adam_8bit", "save_every",
    "keep_saves",
}  # fmt: skip


@dataclass(frozen=True)
class Job:
    """A fine-tune that is ready to train. `weights` are its starting weights, or None if it resumes."""

    store: Store
    settings: Settings
    finetune: Finetune
    record: FinetuneRecord
    dataset: Build
    weights: Path | None
    deadline: float | None = None


def recipe(settings: Settings) -> dict[str, Any]:
    """Returns the settings that a finished fine-tune's manifest names."""
    return settings.model_dump(include=_RECIPE)


def find_finished(store: Store, settings: Settings) -> Build | None:
    """Returns the fine-tune that the settings name, if it is whole and has all its updates."""
    build = store.find_intact(FINETUNED, settings.name)
    return build if build and build.manifest(FinetuneManifest).updates >= settings.updates else None


def prepare_finetune(
    store: Store, settings: Settings, checkpoint: Build, dataset: Build, parent: str
) -> Job | None:
    """Finds where a fine-tune starts, and checks its vocab. Returns None if there is nothing to train."""
    finetune = finetune_named(store, settings.name)
    folder = finetune.folder
    record = finetune.record()
    has_files = (finetune.work / TRAINER_STATE).exists() or (folder / WEIGHTS).exists()
    has_begun = has_files or bool(finetune.checkpoints())
    if has_begun and not record:
        cause = "is damaged or gone, and no checkpoint has a copy"
        raise UserError(folder / FINETUNE_RECORD, cause, "Set another `name`")
    if parent and record and has_begun and parent != record.parent:
        raise UserError(folder, f"has begun, and not from {parent}", "Set `name` to a new one")
    if record and find_finished(store, settings):
        return None
    needed = {token for clip in list_clips(dataset) for token in f5_tokens(clip.text)}
    parent = parent or (record.parent if record else "")
    weights = None
    if record and has_begun:
        if not parent and record.start != start_of(checkpoint).start:
            began = f"the checkpoint and vocab that '{finetune.name}' began with"
            log.info("Going on from %s, not the current ones", began)
    elif parent:
        record = _start_from(store, parent, needed, settings.seed, folder)
        weights = folder / _GROWN_WEIGHTS
    else:
        record = start_of(checkpoint)
        weights = checkpoint.path
    finetune.restore_own_files(store, record)
    if unknown := sorted(needed.difference(read_vocab(folder / VOCAB_FILE).tokens)):
        raise _needs_tokens(store, finetune, unknown, has_begun)
    return Job(store, settings, finetune, record, dataset, weights)


def _start_from(store: Store, parent: str, needed: set[str], seed: int, folder: Path) -> FinetuneRecord:
    """Writes another fine-tune's best weights with rows for more tokens, and returns the new one's record."""
    model = find_finetuned(store, parent)
    log.info("Starting from %s", model.about)
    old = read_vocab(model.folder / VOCAB_FILE)
    architecture = load_architecture(str(model.folder / ARCHITECTURE))
    raw, added = build_vocab(old, needed)
    weights = open_weights(model.checkpoint.path)
    conversion = Conversion(weights, architecture, old.tokens + added, old.tokens, "related", seed)
    hashes = {
        WEIGHTS: conversion.write(folder / _GROWN_WEIGHTS),
        VOCAB_FILE: write_chunks(folder / VOCAB_FILE, [raw]),
        ARCHITECTURE: copy(model.folder / ARCHITECTURE, folder / ARCHITECTURE),
    }
    for key in model.checkpoint.data:
        record_clips(folder, key, recorded_clips(store, model.folder, key))
    return replace(model.origin, start=hashes, parent=parent, data=model.checkpoint.data)


def _needs_tokens(store: Store, finetune: Finetune, unknown: list[str], has_begun: bool) -> UserError:
    cause = f"has a vocab without tokens that the kept rows need: {show_tokens(unknown)}"
    remedy = f"Run `{store.command('finetune')}`, which converts again first"
    if has_begun:
        old, new = map(shlex.quote, (finetune.name, f"{finetune.name[:58]}-2"))
        again = f"run it again with `from` {old} `name` {new}"
        remedy = f"Exclude those rows; or to start from this voice with its vocab grown, {again}"
    return UserError(finetune.folder, cause, remedy)


def run(job: Job, lock: int, on_start: Callable[[], None], on_progress: Callable[[], None]) -> Build | None:
    """Trains, and returns the finished fine-tune, or None if it diverged or reached its deadline.

    `on_start` is called once nothing can refuse the run any more. Only then is its record changed.
    """
    require_torchaudio()
    finetune = job.finetune
    settings = job.settings
    with claimed_gpus(settings.processes) as gpus:
        read_losses(finetune.work, warn=True)
        done, weights = (0, job.weights) if job.weights else finetune.resume_point()
        job = replace(job, record=_with_data(job, done))
        require_own_backup(finetune, settings, done)
        if done >= settings.updates:
            _begin(job.store, settings, job.record, on_start)
            return _finish(job, done, weights)
        prune_checkpoints(finetune.work, done, settings.keep_saves)
        processes = _write_arguments(job, done, weights, len(gpus))
        _keep_finished_weights(job)
        for mark in (DIVERGED, OUT_OF_TIME):
            (finetune.work / mark).unlink(missing_ok=True)
        _begin(job.store, settings, job.record, on_start)
        resume = f"{job.store.remedy(FINETUNED, settings.name)}, to resume it"
        try:
            train(finetune.folder / _JOB, processes, lock, on_progress, gpus)
        except UserError:
            raise
        except BaseException as error:
            last = max(done, finetune.last_update())
            saved = f"is saved at update {last}" if last else "had made no update yet"
            error.add_note(f"The fine-tune {saved}. {resume}.")
            log.info(error.__notes__[-1])
            raise
    is_complete = any(saved.update == settings.updates for saved in list_checkpoints(finetune.work))
    if (finetune.work / DIVERGED).exists() or (not is_complete and (finetune.work / OUT_OF_TIME).exists()):
        return None
    if not is_complete:
        raise CircumstanceError(finetune.folder, "its trainer was told to stop", resume)
    return _finish(job, settings.updates, checkpoint_path(finetune.work, settings.updates))


def use_finished(store: Store, settings: Settings, on_start: Callable[[], None]) -> None:
    """Takes the place of `run` where nothing is left to train: it records the settings, and backs up."""
    finetune = finetune_named(store, settings.name)
    require_own_backup(finetune, settings, finetune.last_update())
    if record := finetune.record():
        _begin(store, settings, _with_settings(record, settings), on_start)


def _begin(store: Store, settings: Settings, record: FinetuneRecord, on_start: Callable[[], None]) -> None:
    finetune = finetune_named(store, settings.name)
    on_start()
    write_record(finetune.folder / FINETUNE_RECORD, record)
    write_json(store.last_trained, record.settings)
    if backup := backup_of(settings):
        back_up_choices(store, backup)
        if finetune.checkpoints():
            back_up(finetune.folder, backup)


def _with_settings(record: FinetuneRecord, settings: Settings) -> FinetuneRecord:
    return replace(record, settings=settings.model_dump(include=OWN_SETTINGS), used=time.time())


def _with_data(job: Job, done: int) -> FinetuneRecord:
    """Returns the record to train under: the data that it has heard, and the dataset that is next."""
    record = _with_settings(job.record, job.settings)
    key = job.dataset.key
    heard = next((saved.data for saved in job.finetune.checkpoints() if saved.update == done), record.data)
    if done >= job.settings.updates:
        return replace(record, data=heard)
    return replace(record, builds=record.builds | {DATASET: key}, data=[*(k for k in heard if k != key), key])


def _keep_finished_weights(job: Job) -> None:
    """Makes them a checkpoint, since more training overwrites them and may end worse."""
    work = job.finetune.work
    finished = job.finetune.finished()
    if finished and not checkpoint_path(work, finished.update).exists() and finished.is_intact():
        sha256 = copy(finished.path, checkpoint_path(work, finished.update))
        record = replace(job.record, data=finished.data)
        add_checkpoint(work, finished.update, sha256, job.settings.keep_saves, record)


def _write_arguments(job: Job, done: int, weights: Path, gpus: int) -> int:
    """Plans the training, and writes the trainer's arguments. Returns the number of processes."""
    folder = job.finetune.folder
    work = job.finetune.work
    work.mkdir(exist_ok=True)
    held_out = job.finetune.keep_held_out(job.dataset, is_new=not done)
    unheard = {sentence_key(example.text) for example in read_split(held_out.folder)} if held_out else set()
    durations = [e.duration for e in read_split(job.dataset.folder) if sentence_key(e.text) not in unheard]
    if not durations:
        cause = "has only sentences that this fine-tune holds out"
        raise UserError(job.dataset.path, cause, "Set another `name`")
    weight_bytes = data_bytes(open_weights(weights).layout())
    budget = plan_training(job.settings, durations, done, weight_bytes, work, gpus)
    record_clips(folder, job.dataset.key, list_clips(job.dataset), unheard)
    arguments = TrainerArguments(
        folder=str(work),
        architecture=str(folder / ARCHITECTURE),
        vocab=str(folder / VOCAB_FILE),
        dataset=str(job.dataset.folder),
        weights=str(weights),
        held_out=str(held_out.folder) if held_out else "",
        validation_frames=held_out.plan.recipe["frames"] if held_out else 0,
        batch_frames=budget.batch_frames,
        accumulate=budget.accumulate,
        tune=budget.tune,
        may_split=budget.may_split,
        record=job.record,
        deadline=job.deadline,
        backup=str(backup_of(job.settings) or ""),
        **job.settings.model_dump(include=_PASSED_ON),
    )
    write_record(folder / _JOB, arguments)
    return budget.processes


def _finish(job: Job, updates: int, weights: Path) -> Build:
    folder = job.finetune.folder
    record = job.record
    ema = open_weights(weights)
    hashes = {name: sha256_file(folder / name) for name in (VOCAB_FILE, ARCHITECTURE)}
    hashes[WEIGHTS] = write_safetensors(folder / WEIGHTS, ema.layout(), ema.chunks, FOR_TORCH)
    (folder / _GROWN_WEIGHTS).unlink(missing_ok=True)
    checkpoint = job.store.find(CHECKPOINT, record.builds.get(CHECKPOINT))
    started_from = checkpoint.identity if checkpoint else record.start.get(WEIGHTS, "")
    inputs = {CHECKPOINT: started_from, DATASET: record.builds[DATASET]}
    manifest = FinetuneManifest(
        main=WEIGHTS,
        files=hashes,
        source=record.source,
        revision=record.revision,
        stand_in=record.stand_in,
        licence=LICENCE_NOTE,
        updates=updates,
        warmup=warmup_of(updates),
        data=record.data,
    )
    return Build.seal(folder, BuildPlan(FINETUNED, VERSION, recipe(job.settings), inputs), manifest)
