"""What the trainer leaves in its folder: losses, its whole state, and the weights of a few saves."""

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

TRAINER_STATE, LOSSES, DIVERGED = "model_last.pt", "losses.jsonl", "diverged.json"


@dataclass(frozen=True)
class Loss:
    update: int
    loss: float | None = None
    validation: float | None = None
    # Whether it was done again in float32.
    redone: bool | None = None

    def as_line(self) -> str:
        return json.dumps({key: value for key, value in asdict(self).items() if value is not None}) + "\n"


@dataclass(frozen=True)
class Divergence:
    update: int
    sign: str


@dataclass(frozen=True)
class _Saved:
    update: int
    sha256: str
    data: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Save:
    """The EMA weights at an update. `data` has the keys of the datasets that they were trained on."""

    update: int
    path: Path
    sha256: str
    data: list[str] = field(default_factory=list)

    def is_intact(self) -> bool:
        intact = self.path.is_file() and sha256_file(self.path) == self.sha256
        if not intact:
            log.warning("%s is damaged or gone, and is passed over.", self.path)
        return intact


def read_losses(folder: Path, warn: bool = False) -> list[Loss]:
    """Reads the loss log, without any line that is damaged or cut short."""
    path, losses, adapter = folder / LOSSES, [], TypeAdapter(Loss)
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            losses.append(adapter.validate_python(json.loads(line)))
        except ValueError:
            if warn:
                log.warning("%s line %d is damaged, and is left out.", path, number)
    return losses


def write_losses(folder: Path, losses: Iterable[Loss]) -> None:
    write_text(folder / LOSSES, "".join(loss.as_line() for loss in losses))


def validation_losses(folder: Path) -> dict[int, float]:
    return {loss.update: loss.validation for loss in read_losses(folder) if loss.validation is not None}


def save_path(folder: Path, update: int) -> Path:
    return folder / "saves" / f"{update}.safetensors"


def list_saves(folder: Path) -> list[Save]:
    """Lists the saves, the earliest first."""
    records = filter(None, (find_record(path, _Saved) for path in folder.glob("saves/*.json")))
    saves = (
        Save(saved.update, save_path(folder, saved.update), saved.sha256, saved.data) for saved in records
    )
    return sorted(saves, key=lambda save: save.update)


def name_of_save(finetune: str, update: int) -> str:
    return f"{finetune}, update {update}"


def best_first(saves: Iterable[Save], losses: dict[int, float]) -> list[Save]:
    """Sorts saves by validation loss, and those without one by the latest first."""
    return sorted(saves, key=lambda save: (losses.get(save.update, float("inf")), -save.update))


def add_save(folder: Path, update: int, sha256: str, keep: int, record: FinetuneRecord) -> None:
    """Records weights that have been written, with a copy of their fine-tune's record."""
    write_record(save_path(folder, update).with_suffix(".json"), _Saved(update, sha256), record)
    prune_saves(folder, update, keep)


def prune_saves(folder: Path, update: int, keep: int) -> None:
    """Deletes all saves but that of `update`, the last `keep` and the best."""
    saves = list_saves(folder)
    best = best_first(saves, validation_losses(folder))[:1]
    kept = {update, *(save.update for save in (*best, *saves[-keep:]))}
    for path in sorted(folder.glob("saves/*")):
        if path.stem.isdecimal() and int(path.stem) not in kept:
            path.unlink()


def state_is_intact(path: Path) -> bool:
    """Verifies the checksums in a .pt, which torch writes and never reads."""
    log.info("Checking %s", path.name)
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # zipfile raises many kinds for damage
        return archive.testzip() is None
    return False
