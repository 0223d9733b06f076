"""A fine-tune's folder. It has its own vocab, architecture, held-out clips, losses and checkpoints."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sinhala_assets.dataset.arrow import read_split
from sinhala_assets.errors import CircumstanceError, DamagedError, UserError
from sinhala_assets.files import copy, is_locked, locked, log, sha256_file
from sinhala_assets.names import (
    ARCHITECTURE,
    CHECKPOINT,
    FINETUNED,
    MODEL_FILES,
    SNAPSHOT,
    VOCAB_FILE,
    WEIGHTS,
)
from sinhala_assets.records import MANIFEST, ModelManifest, find_record
from sinhala_assets.store import FINETUNE_RECORD, Build, FinetuneManifest, FinetuneRecord, Store
from sinhala_assets.train.checkpoints import (
    TRAINER_STATE,
    Checkpoint,
    best_first,
    list_checkpoints,
    state_is_intact,
)
from sinhala_assets.train.journal import read_losses, validation_losses, write_losses
from sinhala_assets.weights.formats import open_weights

TRAINER_DIR = "trainer"
HELD_OUT = "trainer/held_out"
VALIDATION_FRAMES = 3200


class Finetune:
    """Its `folder` need not exist yet. `work` is the part of it that the trainer writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        self.work = folder / TRAINER_DIR

    def record(self) -> FinetuneRecord | None:
        """Reads its record, or the copy in its last checkpoint. None if it has not begun."""
        own = self.folder / FINETUNE_RECORD
        copies = [checkpoint.path.with_suffix(".json") for checkpoint in list_checkpoints(self.work)]
        for path in (own, *reversed(copies)):
            record = find_record(path, FinetuneRecord)
            if record and record.start:
                if path != own:
                    log.warning("%s is damaged or gone. Using the copy in %s.", own, path)
                return record
        return None

    def finished(self) -> Checkpoint | None:
        """Returns the weights with which it last finished, if it has."""
        found = find_record(self.folder / MANIFEST, FinetuneManifest)
        if not found:
            return None
        return Checkpoint(found.updates, self.folder / WEIGHTS, found.files.get(WEIGHTS, ""), found.data)

    def checkpoints(self) -> list[Checkpoint]:
        """Lists its checkpoints, the best first. Its finished weights count as one."""
        return best_first([*filter(None, [self.finished()]), *list_checkpoints(self.work)], self.losses())

    def updates(self) -> list[int]:
        """Lists the updates at which it has a checkpoint, the earliest first."""
        return sorted({checkpoint.update for checkpoint in self.checkpoints()})

    def last_update(self) -> int:
        """Returns the update of its last checkpoint, or 0."""
        return max(self.updates(), default=0)

    def losses(self) -> dict[int, float]:
        """Returns the validation loss at each update that has one."""
        return validation_losses(self.work)

    def resume_point(self) -> tuple[int, Path]:
        """Finds the update to resume from, and its file: the trainer's whole state, or else weights alone."""
        state = self.work / TRAINER_STATE
        reached = None
        if state.exists() and state_is_intact(state):
            reached = int(open_weights(state).load("step")), state
        elif state.exists():
            log.warning("%s is damaged, and is passed over.", state)
        for saved in sorted(self.checkpoints(), key=lambda saved: -saved.update):
            if (not reached or saved.update > reached[0]) and saved.is_intact():
                log.warning("Going on from the weights in %s, with the optimizer started afresh.", saved.path)
                return saved.update, saved.path
        if reached:
            return reached
        lost = next(filter(Path.exists, (self.folder / WEIGHTS, state)), self.folder)
        cause = "is damaged or has lost its records, and no other checkpoint is intact"
        remedy = "Put an intact copy there, or set another `name`. To start afresh, move the folder away"
        raise DamagedError(lost, cause, remedy)

    def restore_own_files(self, store: Store, record: FinetuneRecord) -> None:
        """Restores a damaged vocab or architecture from any checkpoint that has the same file."""
        for name in (VOCAB_FILE, ARCHITECTURE):
            path = self.folder / name
            wanted = record.start.get(name)
            if path.exists() and sha256_file(path) == wanted:
                continue
            same = [build for build in store.builds(CHECKPOINT) if build.state.files[name] == wanted]
            if not same:
                cause = "is not what this fine-tune began with, and no checkpoint has that any more"
                raise DamagedError(path, cause, "Put the original back, or set another `name`")
            copy(store.verified(same[0]).folder / name, path)

    def held_out(self) -> Build | None:
        """Returns its copy of its held-out clips, if that is whole."""
        with suppress(UserError, OSError):
            build = Build("held_out", self.folder / HELD_OUT)
            if not build.rehash() and all(example.clip.exists() for example in read_split(build.folder)):
                return build
        return None

    def keep_held_out(self, dataset: Build, is_new: bool) -> Build | None:
        """Returns its own held-out clips. If it is new or they are lost, it copies the dataset's."""
        if not is_new and (held_out := self.held_out()):
            return held_out
        if not is_new and self.losses():
            lost = f"The held-out clips of {self.folder} are lost"
            log.warning("%s. Its validation losses start again, on others.", lost)
            write_losses(self.work, (replace(loss, validation=None) for loss in read_losses(self.work)))
        dataset.copy_part("validation/", self.folder / HELD_OUT, {"frames": VALIDATION_FRAMES})
        return self.held_out()

    def is_training(self) -> bool:
        """Says whether a process has claimed it."""
        return is_locked(self.folder / ".lock")

    @contextmanager
    def claimed(self) -> Iterator[int]:
        """Locks its folder, and yields the lock. A new one that never began training is removed."""
        if self.is_training():
            raise CircumstanceError(self.folder, "is being trained right now", "Wait, or set another `name`")
        is_new = not self.folder.exists()
        with locked(self.folder / ".lock") as lock:
            try:
                yield lock
            finally:
                if is_new and not (self.folder / FINETUNE_RECORD).exists():
                    shutil.rmtree(self.folder)


def finetune_named(store: Store, name: str) -> Finetune:
    """Returns a data folder's fine-tune of that name."""
    return Finetune(store.folder(FINETUNED, name))


def all_finetunes(store: Store) -> list[Finetune]:
    """Lists a data folder's fine-tunes, by name."""
    return [Finetune(path) for path in sorted(store.folder(FINETUNED, "").glob("*")) if path.is_dir()]


def start_of(checkpoint: Build) -> FinetuneRecord:
    """Returns the record of a fine-tune that would start from a converted checkpoint."""
    builds = {CHECKPOINT: checkpoint.key, SNAPSHOT: checkpoint.plan.inputs[SNAPSHOT]}
    hashes = {name: checkpoint.state.files[name] for name in MODEL_FILES}
    origin = checkpoint.manifest(ModelManifest)
    return FinetuneRecord(builds, hashes, origin.source, origin.revision, origin.stand_in)
