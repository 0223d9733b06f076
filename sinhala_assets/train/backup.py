"""Keeps what a fine-tune needs to resume in a folder of the user's, and brings it back to a fresh machine.

That folder may be a mounted cloud drive. So it gets no link and no lock, and no large file is renamed there.
A file that was cut short is told by its checksum, as in the fine-tune's own folder.
"""

import filecmp
import os
import shutil
from pathlib import Path

from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import copy, log, read_chunks
from sinhala_assets.names import ARCHITECTURE, FINETUNED, VOCAB_FILE
from sinhala_assets.settings import FILE_NAME, save_settings, settings_document
from sinhala_assets.store import FINETUNE_RECORD, Store
from sinhala_assets.train.checkpoints import (
    LOSSES,
    TRAINER_STATE,
    Checkpoint,
    best_first,
    list_checkpoints,
    read_losses,
    validation_losses,
)
from sinhala_assets.train.start import HELD_OUT, TRAINER_DIR

# Files of the data folder. A folder that has one of this name is never searched for transcripts.
_SHARED = ".state"
# Besides the best. With two, one is whole even if a drive uploads its files in another order.
_LAST_CHECKPOINTS = 2


def back_up_choices(store: Store, backup: Path) -> None:
    """Copies the settings, the review decisions and the choice of held-out sentences."""
    _replace(backup / _SHARED / FILE_NAME, settings_document(store.root).as_string().encode())
    for path in (store.decisions, store.held_out):
        if path.exists():
            _replace(backup / _SHARED / path.name, path.read_bytes())


def back_up(folder: Path, backup: Path) -> None:
    """Brings the backup up to a fine-tune's last checkpoint."""
    work = folder / TRAINER_DIR
    checkpoints = list_checkpoints(work)
    best = best_first(checkpoints, validation_losses(work))[:1]
    kept = {checkpoint.update: checkpoint for checkpoint in (*best, *checkpoints[-_LAST_CHECKPOINTS:])}
    small = [folder / FINETUNE_RECORD, folder / VOCAB_FILE, folder / ARCHITECTURE, work / LOSSES]
    small += [*work.glob("data/*.json"), *filter(Path.is_file, (folder / HELD_OUT).rglob("*"))]
    try:
        for path in small:
            target = backup / path.relative_to(folder)
            if not (target.exists() and filecmp.cmp(path, target, shallow=False)):
                _replace(target, path.read_bytes())
        # The weights come first. If the state is then cut short, training goes on from them.
        for checkpoint in kept.values():
            _back_up_checkpoint(checkpoint, backup / checkpoint.path.relative_to(folder))
        for path in sorted((backup / TRAINER_DIR).glob("saves/*")):
            if path.stem.isdecimal() and int(path.stem) not in kept:
                # A drive's bin would keep its bytes, and count them.
                os.truncate(path, 0)
                path.unlink()
        if (work / TRAINER_STATE).exists():
            _overwrite(work / TRAINER_STATE, backup / TRAINER_DIR / TRAINER_STATE)
    except OSError as error:
        remedy = "Free some space there or mount it again, then start it again to resume"
        raise CircumstanceError(backup, f"cannot be written ({error.strerror})", remedy) from None


def _back_up_checkpoint(checkpoint: Checkpoint, target: Path) -> None:
    record = checkpoint.path.with_suffix(".json").read_bytes()
    is_there = target.exists() and target.with_suffix(".json").exists()
    if checkpoint.path.exists() and not (is_there and target.with_suffix(".json").read_bytes() == record):
        _overwrite(checkpoint.path, target)
        _replace(target.with_suffix(".json"), record)


def _replace(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    partial.write_bytes(content)
    partial.replace(target)


def _overwrite(source: Path, target: Path) -> None:
    """In place, since two copies of the state would not fit."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        for chunk in read_chunks(source):
            file.write(chunk)
        file.flush()
        os.fsync(file.fileno())


def require_own_backup(folder: Path, backup: Path, done: int) -> None:
    """Raises an error if the backup has training that this fine-tune, at update `done`, does not."""
    last = max((checkpoint.update for checkpoint in list_checkpoints(backup / TRAINER_DIR)), default=0)
    ours = {(entry.update, entry.loss) for entry in read_losses(folder / TRAINER_DIR)}
    theirs = {
        (entry.update, entry.loss) for entry in read_losses(backup / TRAINER_DIR) if entry.update == last
    }
    if last and (last > done or not theirs <= ours):
        cause = f"has a fine-tune at update {last} that is not the one in {folder}"
        remedy = f"To go on from the backup, move {folder} away. Otherwise give another `name` or `backup`"
        raise UserError(backup, cause, remedy)


def restore(store: Store, name: str, backup: Path) -> None:
    """Copies a fine-tune back from its backup, if the data folder does not have it."""
    folder = store.folder(FINETUNED, name)
    if (folder / TRAINER_DIR).exists() or not list_checkpoints(backup / TRAINER_DIR):
        return
    log.info("Restoring the fine-tune '%s' from %s", name, backup)
    shared = backup / _SHARED
    for path in (store.decisions, store.held_out):
        if (shared / path.name).exists() and not path.exists():
            copy(shared / path.name, path)
    if not any(folder.parent.glob(f"*/{TRAINER_DIR}")):
        saved = settings_document(shared).unwrap()
        save_settings(store.root, saved | {"backup": str(backup.parent)})
    partial = store.state / "restoring"
    shutil.rmtree(partial, ignore_errors=True)
    for path in sorted(filter(Path.is_file, backup.rglob("*"))):
        if shared not in path.parents:
            copy(path, partial / path.relative_to(backup))
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial.rename(folder)
