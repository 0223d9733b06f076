"""What the trainer leaves in its folder: losses, its whole state, and the weights of a few checkpoints."""

import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from sinhala_assets.files import log, sha256_file, write_text
from sinhala_assets.records import find_record, write_record
from sinhala_assets.store import FinetuneRecord

TRAINER_STATE = "model_last.pt"
LOSSES = "losses.jsonl"
DIVERGED = "diverged.json"
# An empty file that says why the trainer stopped early.
OUT_OF_TIME = "out_of_time"


@dataclass(frozen=True)
class Loss:
    update: int
    loss: float | None = None
    validation: float | None = None
    # Whether it was done again in float32.
    redone: bool | None = None

    def as_line(self) -> str:
        """Writes it as a line of the loss log."""
        return json.dumps({key: value for key, value in asdict(self).items() if value is not None}) + "\n"


@dataclass(frozen=True)
class Divergence:
    update: int
    sign: str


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


def read_losses(folder: Path, warn: bool = False) -> list[Loss]:
    """Reads the loss log, without any line that is damaged or cut short."""
    path = folder / LOSSES
    losses = []
    adapter = TypeAdapter(Loss)
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            losses.append(adapter.validate_python(json.loads(line)))
        except ValueError:
            if warn:
                log.warning("%s line %d is damaged, and is left out.", path, number)
    return losses


def write_losses(folder: Path, losses: Iterable[Loss]) -> None:
    """Replaces the loss log."""
    write_text(folder / LOSSES, "".join(loss.as_line() for loss in losses))


def validation_losses(folder: Path) -> dict[int, float]:
    """Returns the validation loss at each update that has one."""
    return {loss.update: loss.validation for loss in read_losses(folder) if loss.validation is not None}


def checkpoint_path(folder: Path, update: int) -> Path:
    """Returns where the weights of an update are kept."""
    return folder / "saves" / f"{update}.safetensors"


def list_checkpoints(folder: Path) -> list[Checkpoint]:
    """Lists the checkpoints, the earliest first."""
    records = filter(None, (find_record(path, _CheckpointRecord) for path in folder.glob("saves/*.json")))
    checkpoints = (
        Checkpoint(saved.update, checkpoint_path(folder, saved.update), saved.sha256, saved.data)
        for saved in records
    )
    return sorted(checkpoints, key=lambda checkpoint: checkpoint.update)


def name_of_checkpoint(finetune: str, update: int) -> str:
    """Names a checkpoint as the try page offers it."""
    return f"{finetune}, update {update}"


def best_first(checkpoints: Iterable[Checkpoint], losses: dict[int, float]) -> list[Checkpoint]:
    """Sorts checkpoints by validation loss, and those without one by the latest first."""
    return sorted(
        checkpoints, key=lambda checkpoint: (losses.get(checkpoint.update, float("inf")), -checkpoint.update)
    )


def add_checkpoint(folder: Path, update: int, sha256: str, keep: int, record: FinetuneRecord) -> None:
    """Records weights that have been written, with a copy of their fine-tune's record."""
    write_record(
        checkpoint_path(folder, update).with_suffix(".json"), _CheckpointRecord(update, sha256), record
    )
    prune_checkpoints(folder, update, keep)


def prune_checkpoints(folder: Path, update: int, keep: int) -> None:
    """Deletes all checkpoints but that of `update`, the last `keep` and the best."""
    checkpoints = list_checkpoints(folder)
    best = best_first(checkpoints, validation_losses(folder))[:1]
    kept = {update, *(checkpoint.update for checkpoint in (*best, *checkpoints[-keep:]))}
    for path in sorted(folder.glob("saves/*")):
        if path.stem.isdecimal() and int(path.stem) not in kept:
            path.unlink()


def state_is_intact(path: Path) -> bool:
    """Verifies the checksums in a .pt, which torch writes and never reads."""
    log.info("Checking %s", path.name)
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # zipfile raises many kinds for damage
        return archive.testzip() is None
    return False
