"""Where a fine-tune starts or goes on from. It keeps its own vocab, architecture and held-out clips."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sinhala_assets import files
from sinhala_assets.errors import DamagedError, UserError
from sinhala_assets.f5.architecture import load_architecture
from sinhala_assets.f5.convert import Conversion
from sinhala_assets.f5.dataset import read_split
from sinhala_assets.f5.saves import STATE, Loss, Save, list_saves, read_losses, state_is_sound, write_losses
from sinhala_assets.files import log, sha256_file
from sinhala_assets.names import CHECKPOINT, DATASET, SNAPSHOT
from sinhala_assets.store.build import MANIFEST, Build
from sinhala_assets.store.folder import FINETUNE_START, Store
from sinhala_assets.store.records import (
    Contents,
    FinetuneManifest,
    FinetuneStart,
    ModelManifest,
    Plan,
    find_record,
)
from sinhala_assets.text.vocab import build_vocab, read_vocab
from sinhala_assets.weights.formats import open_weights

WEIGHTS, VOCAB, ARCHITECTURE = MODEL_FILES = ("model.safetensors", "vocab.txt", "architecture.yaml")
WORK, JOB, HELD_OUT, GROWN = "trainer", "trainer/job.json", "trainer/held_out", "trainer/start.safetensors"
VALIDATION_FRAMES = 3200


@dataclass(frozen=True)
class _Job:
    """What the trainer's arguments tell of a start. The first release named the checkpoint by its vocab."""

    vocab: str
    dataset: str
    batch_frames: int
    checkpoint: str = ""


def start_of(checkpoint: Build) -> FinetuneStart:
    builds = {CHECKPOINT: checkpoint.key, SNAPSHOT: checkpoint.plan.inputs[SNAPSHOT]}
    hashes = {name: checkpoint.state.files[name] for name in MODEL_FILES}
    origin = checkpoint.manifest(ModelManifest)
    return FinetuneStart(builds, hashes, origin.source, origin.revision, origin.stand_in)


def read_start(store: Store, folder: Path) -> FinetuneStart | None:
    """None for a fine-tune that has not begun. A lost record is made again from the trainer's arguments."""
    start, job = find_record(folder / FINETUNE_START, FinetuneStart), find_record(folder / JOB, _Job)
    if start and start.start and start.source:
        return start
    if not (start and start.start):
        if not job:
            return None
        log.warning("%s is damaged or gone. Going by %s instead.", folder / FINETUNE_START, folder / JOB)
        builds = {CHECKPOINT: job.checkpoint or Path(job.vocab).parent.name, DATASET: Path(job.dataset).name}
        own = {name: sha256_file(folder / name) for name in (VOCAB, ARCHITECTURE) if (folder / name).exists()}
        start = FinetuneStart(builds, own)
    if checkpoint := store.find(CHECKPOINT, start.builds.get(CHECKPOINT)):
        known = start_of(checkpoint)
        return replace(known, builds=known.builds | start.builds, start=known.start | start.start)
    if ended := find_record(folder / MANIFEST, ModelManifest):
        return replace(start, source=ended.source, revision=ended.revision, stand_in=ended.stand_in)
    return start


def finished_save(folder: Path) -> Save | None:
    manifest = find_record(folder / MANIFEST, FinetuneManifest)
    return Save(manifest.updates, folder / WEIGHTS, manifest.files.get(WEIGHTS, "")) if manifest else None


def all_saves(folder: Path) -> list[Save]:
    """The finished voice stands for the save of its update."""
    finished = finished_save(folder)
    return [*([finished] if finished else []), *list_saves(folder / WORK)]


def last_sound_save(folder: Path) -> tuple[int, Path] | None:
    """The update to go on from, and its file: the trainer's whole state, or else weights alone."""
    state, reached = folder / WORK / STATE, None
    if state.exists() and state_is_sound(state):
        reached = int(open_weights(state).load("step")), state
    elif state.exists():
        log.warning("%s is damaged, and is passed over.", state)
    for save in sorted(all_saves(folder), key=lambda save: -save.update):
        if (not reached or save.update > reached[0]) and save.is_sound():
            log.warning("Going on from the weights in %s, with the optimizer started afresh.", save.path)
            return save.update, save.path
    if not reached and (lost := [path for path in (folder / WEIGHTS, state) if path.exists()]):
        remedy = (
            "Put a sound copy there, or set another `name`. To start again from nothing, move the folder away"
        )
        raise DamagedError(lost[0], "is damaged or has lost its records, and no other save is sound", remedy)
    return reached


def restore_own_files(store: Store, folder: Path, start: FinetuneStart) -> None:
    """The vocab and the architecture, from whichever checkpoint has the same."""
    for name in (VOCAB, ARCHITECTURE):
        if (folder / name).exists() and sha256_file(folder / name) == start.start.get(name):
            continue
        same = [
            build for build in store.builds(CHECKPOINT) if build.state.files[name] == start.start.get(name)
        ]
        if not same:
            cause = "is not what this fine-tune began with, and no checkpoint has that any more"
            raise DamagedError(folder / name, cause, "Put the original back, or set another `name`")
        files.copy(store.whole(same[0]).folder / name, folder / name)


def grow(parent: Path, weights: Path, needed: set[str], seed: int, folder: Path) -> dict[str, str]:
    """Writes another fine-tune's weights with rows for more tokens, and returns the files' hashes."""
    old, architecture = read_vocab(parent / VOCAB), load_architecture(str(parent / ARCHITECTURE))
    hashes = {
        VOCAB: files.write_chunks(folder / VOCAB, [build_vocab(old, needed)[0]]),
        ARCHITECTURE: files.copy(parent / ARCHITECTURE, folder / ARCHITECTURE),
    }
    tokens = read_vocab(folder / VOCAB).tokens
    conversion = Conversion(open_weights(weights), architecture, tokens, old.tokens, "related", seed)
    return {WEIGHTS: conversion.write(folder / GROWN)} | hashes


def own_held_out(folder: Path) -> Build | None:
    with suppress(UserError, OSError):
        held_out = Build("held_out", folder / HELD_OUT)
        if not held_out.rehash() and all(example.clip.exists() for example in read_split(held_out.folder)):
            return held_out
    return None


def keep_held_out(store: Store, folder: Path, dataset: Build, is_new: bool) -> Build | None:
    """The clips that it has always been measured on. If they are lost, so are its measurements."""
    if not is_new and (held_out := own_held_out(folder)):
        return held_out
    # The first release measured on its dataset's clips, in batches of the training's size.
    job = None if is_new else find_record(folder / JOB, _Job)
    first = job and store.find(DATASET, Path(job.dataset).name)
    is_released = job and first and first.plan.version == "1" and not first.rehash()
    if job and first and is_released and (held_out := _copy_held_out(first, folder, job.batch_frames)):
        return held_out
    losses = read_losses(folder / WORK)
    if not is_new and any(loss.validation is not None for loss in losses):
        log.warning(
            "The held-out clips of %s are lost. Its validation losses start again, on others.", folder
        )
        write_losses(folder / WORK, (Loss(loss.update, loss.loss) for loss in losses))
    return _copy_held_out(dataset, folder, VALIDATION_FRAMES)


def _copy_held_out(dataset: Build, folder: Path, frames: int) -> Build | None:
    shutil.rmtree(folder / HELD_OUT, ignore_errors=True)
    names = [
        name.removeprefix("validation/") for name in dataset.state.files if name.startswith("validation/")
    ]
    if names:
        hashes = {
            name: files.copy(dataset.folder / "validation" / name, folder / HELD_OUT / name) for name in names
        }
        Build.seal(
            folder / HELD_OUT, Plan("held_out", "1", {"frames": frames}, {}), Contents("raw.arrow", hashes)
        )
    return own_held_out(folder)
