"""Finds where a fine-tune starts or resumes. It keeps its own vocab, architecture and held-out clips."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sinhala_assets import files
from sinhala_assets.convert.conversion import Conversion
from sinhala_assets.dataset.arrow import read_split
from sinhala_assets.errors import DamagedError, UserError
from sinhala_assets.files import log, sha256_file
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.names import ARCHITECTURE, CHECKPOINT, MODEL_FILES, SNAPSHOT, VOCAB_FILE, WEIGHTS
from sinhala_assets.records import MANIFEST, ModelManifest, find_record
from sinhala_assets.store import FINETUNE_RECORD, Build, FinetuneManifest, FinetuneRecord, Store
from sinhala_assets.text.vocab import build_vocab, read_vocab
from sinhala_assets.train.checkpoints import (
    TRAINER_STATE,
    Checkpoint,
    list_checkpoints,
    read_losses,
    state_is_intact,
    write_losses,
)
from sinhala_assets.weights.formats import open_weights

TRAINER_DIR = "trainer"
JOB = "trainer/job.json"
HELD_OUT = "trainer/held_out"
GROWN_WEIGHTS = "trainer/start.safetensors"
VALIDATION_FRAMES = 3200


def start_of(checkpoint: Build) -> FinetuneRecord:
    """Returns the record of a fine-tune that would start from a converted checkpoint."""
    builds = {CHECKPOINT: checkpoint.key, SNAPSHOT: checkpoint.plan.inputs[SNAPSHOT]}
    hashes = {name: checkpoint.state.files[name] for name in MODEL_FILES}
    origin = checkpoint.manifest(ModelManifest)
    return FinetuneRecord(builds, hashes, origin.source, origin.revision, origin.stand_in)


def read_start(folder: Path) -> FinetuneRecord | None:
    """Reads a fine-tune's record, or the copy in its last checkpoint. None if it has not begun."""
    for path in (
        folder / FINETUNE_RECORD,
        *(s.path.with_suffix(".json") for s in list_checkpoints(folder / TRAINER_DIR)[::-1]),
    ):
        record = find_record(path, FinetuneRecord)
        if record and record.start:
            if path.name != FINETUNE_RECORD:
                log.warning("%s is damaged or gone. Using the copy in %s.", folder / FINETUNE_RECORD, path)
            return record
    return None


def finished_checkpoint(folder: Path) -> Checkpoint | None:
    """Returns the weights with which a fine-tune last finished, if it has."""
    manifest = find_record(folder / MANIFEST, FinetuneManifest)
    return (
        Checkpoint(manifest.updates, folder / WEIGHTS, manifest.files.get(WEIGHTS, ""), manifest.data)
        if manifest
        else None
    )


def all_checkpoints(folder: Path) -> list[Checkpoint]:
    """Lists a fine-tune's checkpoints, with its finished weights first."""
    finished = finished_checkpoint(folder)
    return [*([finished] if finished else []), *list_checkpoints(folder / TRAINER_DIR)]


def last_intact_checkpoint(folder: Path) -> tuple[int, Path] | None:
    """Finds the update to resume from, and its file: the trainer's whole state, or else weights alone."""
    state = folder / TRAINER_DIR / TRAINER_STATE
    reached = None
    if state.exists() and state_is_intact(state):
        reached = int(open_weights(state).load("step")), state
    elif state.exists():
        log.warning("%s is damaged, and is passed over.", state)
    for checkpoint in sorted(all_checkpoints(folder), key=lambda checkpoint: -checkpoint.update):
        if (not reached or checkpoint.update > reached[0]) and checkpoint.is_intact():
            log.warning(
                "Going on from the weights in %s, with the optimizer started afresh.", checkpoint.path
            )
            return checkpoint.update, checkpoint.path
    lost = [path for path in (folder / WEIGHTS, state) if path.exists()]
    if lost and not reached:
        remedy = "Put an intact copy there, or set another `name`. To start afresh, move the folder away"
        raise DamagedError(
            lost[0], "is damaged or has lost its records, and no other checkpoint is intact", remedy
        )
    return reached


def restore_own_files(store: Store, folder: Path, start: FinetuneRecord) -> None:
    """Restores a damaged vocab or architecture from any checkpoint that has the same file."""
    for name in (VOCAB_FILE, ARCHITECTURE):
        if (folder / name).exists() and sha256_file(folder / name) == start.start.get(name):
            continue
        same = [
            build for build in store.builds(CHECKPOINT) if build.state.files[name] == start.start.get(name)
        ]
        if not same:
            cause = "is not what this fine-tune began with, and no checkpoint has that any more"
            raise DamagedError(folder / name, cause, "Put the original back, or set another `name`")
        files.copy(store.verified(same[0]).folder / name, folder / name)


def grow(parent: Path, weights: Path, needed: set[str], seed: int, folder: Path) -> dict[str, str]:
    """Writes another fine-tune's weights with rows for more tokens, and returns the files' hashes."""
    old = read_vocab(parent / VOCAB_FILE)
    architecture = load_architecture(str(parent / ARCHITECTURE))
    hashes = {
        VOCAB_FILE: files.write_chunks(folder / VOCAB_FILE, [build_vocab(old, needed)[0]]),
        ARCHITECTURE: files.copy(parent / ARCHITECTURE, folder / ARCHITECTURE),
    }
    tokens = read_vocab(folder / VOCAB_FILE).tokens
    conversion = Conversion(open_weights(weights), architecture, tokens, old.tokens, "related", seed)
    return {WEIGHTS: conversion.write(folder / GROWN_WEIGHTS)} | hashes


def own_held_out(folder: Path) -> Build | None:
    """Returns a fine-tune's copy of its held-out clips, if that is whole."""
    with suppress(UserError, OSError):
        held_out = Build("held_out", folder / HELD_OUT)
        if not held_out.rehash() and all(example.clip.exists() for example in read_split(held_out.folder)):
            return held_out
    return None


def keep_held_out(folder: Path, dataset: Build, is_new: bool) -> Build | None:
    """Returns the fine-tune's own held-out clips. If they are lost, it copies the dataset's."""
    held_out = None if is_new else own_held_out(folder)
    if held_out:
        return held_out
    losses = read_losses(folder / TRAINER_DIR)
    if not is_new and any(loss.validation is not None for loss in losses):
        log.warning(
            "The held-out clips of %s are lost. Its validation losses start again, on others.", folder
        )
        write_losses(folder / TRAINER_DIR, (replace(loss, validation=None) for loss in losses))
    dataset.copy_part("validation/", folder / HELD_OUT, {"frames": VALIDATION_FRAMES})
    return own_held_out(folder)
