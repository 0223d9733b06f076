"""What the trainer saves: its whole state, and the weights of a few checkpoints."""

import math
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sinhala_assets.files import log, sha256_file
from sinhala_assets.records import find_record, write_record
from sinhala_assets.store import FinetuneRecord
from sinhala_assets.train.journal import validation_losses

TRAINER_STATE = "model_last.pt"
# An empty file that says why the trainer stopped early.
OUT_OF_TIME = "out_of_time"


@dataclass(frozen=True)
class _CheckpointRecord:
    update: int
    sha256: str
    data: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """The EMA weights at an update. `data` has the keys of the datasets that they were trained on."""

    update: int
    path: Path
    sha256: str
    data: list[str] = field(default_factory=list)

    def is_intact(self) -> bool:
        """Hashes its file, and warns if that is not what was written."""
        intact = self.path.is_file() and sha256_file(self.path) == self.sha256
        if not intact:
            log.warning("%s is damaged or gone, and is passed over.", self.path)
        return intact


def checkpoint_path(folder: Path, update: int) -> Path:
    """Returns where the weights of an update are kept."""
    return folder / "saves" / f"{update}.safetensors"


def list_checkpoints(folder: Path) -> list[Checkpoint]:
    """Lists the checkpoints, the earliest first."""
    records = filter(None, (find_record(path, _CheckpointRecord) for path in folder.glob("saves/*.json")))
    found = (Checkpoint(path=checkpoint_path(folder, record.update), **vars(record)) for record in records)
    return sorted(found, key=lambda checkpoint: checkpoint.update)


def name_of_checkpoint(finetune: str, update: int) -> str:
    """Names a checkpoint as the try page offers it."""
    return f"{finetune}, update {update}"


def best_first(checkpoints: Iterable[Checkpoint], losses: dict[int, float]) -> list[Checkpoint]:
    """Sorts checkpoints by validation loss, and those without one by the latest first."""
    return sorted(checkpoints, key=lambda saved: (losses.get(saved.update, math.inf), -saved.update))


def add_checkpoint(folder: Path, update: int, sha256: str, keep: int, record: FinetuneRecord) -> None:
    """Records weights that have been written, with a copy of their fine-tune's record."""
    path = checkpoint_path(folder, update).with_suffix(".json")
    write_record(path, _CheckpointRecord(update, sha256), record)
    prune_checkpoints(folder, update, keep)


def best_and_last(folder: Path, count: int) -> dict[int, Checkpoint]:
    """Returns the best checkpoint and the last few, by their updates."""
    checkpoints = list_checkpoints(folder)
    best = best_first(checkpoints, validation_losses(folder))[:1]
    return {checkpoint.update: checkpoint for checkpoint in (*best, *checkpoints[-count:])}


def prune_checkpoints(folder: Path, update: int, keep: int) -> None:
    """Deletes all checkpoints but that of `update`, the last `keep` and the best."""
    kept = {update, *best_and_last(folder, keep)}
    for path in sorted(folder.glob("saves/*")):
        if path.stem.isdecimal() and int(path.stem) not in kept:
            path.unlink()


def state_is_intact(path: Path) -> bool:
    """Verifies the checksums in a .pt, which torch writes and never reads."""
    log.info("Checking %s", path.name)
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # zipfile raises many kinds for damage
        return archive.testzip() is None
    return False
