"""Keeps what a fine-tune needs to resume in a folder of the user's, and brings it back to a fresh machine.

That folder may be a mounted cloud drive. So it gets no link and no lock, and no large file is renamed there.
A file that was cut short is told by its checksum, as in the fine-tune's own folder.
"""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sinhala_assets.audit.decision_file import add_earlier_reviews
from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import copy, log, read_chunks, write_json
from sinhala_assets.names import ARCHITECTURE, FINETUNED, VOCAB_FILE
from sinhala_assets.settings import FILE_NAME, Settings, load_settings, save_settings, settings_document
from sinhala_assets.store import FINETUNE_RECORD, Store
from sinhala_assets.train.checkpoints import (
    TRAINER_STATE,
    Checkpoint,
    best_and_last,
    list_checkpoints,
    state_is_intact,
)
from sinhala_assets.train.finetune import HELD_OUT, TRAINER_DIR, Finetune
from sinhala_assets.train.journal import LOSSES, read_losses
from sinhala_assets.train.own_settings import OWN_SETTINGS

# Files of the data folder. A folder that has one of this name is never searched for transcripts.
_SHARED = ".state"
# Besides the best. With two, one is whole even if a drive uploads its files in another order.
_LAST_CHECKPOINTS = 2


def backup_of(settings: Settings) -> Path | None:
    """Returns a fine-tune's own folder in the setting `backup`, if that is set."""
    return Path(settings.backup, settings.name) if settings.backup else None


@contextmanager
def _writing(backup: Path) -> Iterator[None]:
    try:
        # Not its parents: once the drive is no longer mounted, they would be made on the machine's own disk.
        backup.mkdir(exist_ok=True)
        yield
    except OSError as error:
        remedy = "Free some space there or mount it again, then start it again to resume"
        raise CircumstanceError(backup, f"cannot be written ({error.strerror})", remedy) from None


def back_up_choices(store: Store, backup: Path) -> None:
    """Copies the settings, the review decisions and the choice of held-out sentences."""
    with _writing(backup):
        _replace(backup / _SHARED / FILE_NAME, settings_document(store.root).as_string().encode())
        for path in filter(Path.exists, (store.decisions, store.held_out)):
            _replace(backup / _SHARED / path.name, path.read_bytes())


def back_up(folder: Path, backup: Path) -> None:
    """Brings the backup up to a fine-tune's last checkpoint."""
    work = folder / TRAINER_DIR
    kept = best_and_last(work, _LAST_CHECKPOINTS)
    small = [folder / FINETUNE_RECORD, folder / VOCAB_FILE, folder / ARCHITECTURE, work / LOSSES]
    small += [*work.glob("data/*.json"), *(folder / HELD_OUT).rglob("*")]
    with _writing(backup):
        for path in filter(Path.is_file, small):
            target = backup / path.relative_to(folder)
            if _is_behind(target, path):
                _replace(target, path.read_bytes())
        # The weights come first. If the state is then cut short, training goes on from them.
        for checkpoint in kept.values():
            _back_up_checkpoint(checkpoint, backup / checkpoint.path.relative_to(folder))
        # The user may have deleted ours, and left the backup's.
        kept |= best_and_last(backup / TRAINER_DIR, _LAST_CHECKPOINTS)
        for path in sorted((backup / TRAINER_DIR).glob("saves/*")):
            if path.stem.isdecimal() and int(path.stem) not in kept:
                # A drive's bin would keep its bytes, and count them.
                os.truncate(path, 0)
                path.unlink()
        state = backup / TRAINER_DIR / TRAINER_STATE
        if _is_behind(state, work / TRAINER_STATE) and state_is_intact(work / TRAINER_STATE):
            _overwrite(work / TRAINER_STATE, state)


def _is_behind(target: Path, source: Path) -> bool:
    return source.exists() and not (target.exists() and filecmp.cmp(source, target, shallow=False))


def _back_up_checkpoint(checkpoint: Checkpoint, target: Path) -> None:
    """Its record has its hash, so weights that are there in full need not be read."""
    if not checkpoint.path.exists():
        return
    record = checkpoint.path.with_suffix(".json")
    is_full = target.exists() and target.stat().st_size == checkpoint.path.stat().st_size
    if (not is_full or _is_behind(target.with_suffix(".json"), record)) and checkpoint.is_intact():
        _overwrite(checkpoint.path, target)
        _replace(target.with_suffix(".json"), record.read_bytes())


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


def require_own_backup(finetune: Finetune, settings: Settings, done: int) -> None:
    """Raises an error if the backup has training that the fine-tune, at update `done`, does not."""
    backup = backup_of(settings)
    if not backup:
        return
    copied = backup / TRAINER_DIR
    # A later one that never arrived whole is no training that could be lost.
    updates = [one.update for one in list_checkpoints(copied) if one.update <= done or one.is_intact()]
    last = max(updates, default=0)
    ours = {(entry.update, entry.loss) for entry in read_losses(finetune.work)}
    theirs = {(entry.update, entry.loss) for entry in read_losses(copied) if entry.update == last}
    if last and (last > done or not theirs <= ours):
        folder = finetune.folder
        cause = f"has a fine-tune at update {last} that is not the one in {folder}"
        remedy = f"To go on from the backup, move {folder} away. Otherwise give another `name` or `backup`"
        raise UserError(backup, cause, remedy)


def restore(store: Store, name: str, backup: Path) -> None:
    """Copies a fine-tune back from its backup, if the data folder does not have it."""
    folder = store.folder(FINETUNED, name)
    if folder.exists() or not list_checkpoints(backup / TRAINER_DIR):
        return
    log.info("Restoring the fine-tune '%s' from %s", name, backup)
    shared = backup / _SHARED
    if store.decisions.exists() and (shared / store.decisions.name).exists():
        add_earlier_reviews(store, shared / store.decisions.name)
    for path in (store.decisions, store.held_out):
        if (shared / path.name).exists() and not path.exists():
            copy(shared / path.name, path)
    if not store.last_trained.exists():
        _restore_settings(store, shared)
    partial = store.state / "restoring"
    shutil.rmtree(partial, ignore_errors=True)
    for path in sorted(filter(Path.is_file, backup.rglob("*"))):
        if shared not in path.parents:
            copy(path, partial / path.relative_to(backup))
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial.rename(folder)


def _restore_settings(store: Store, shared: Path) -> None:
    """Adds those that neither the data folder nor the fine-tune's own record has."""
    here = {*settings_document(store.root), *OWN_SETTINGS, "backup"}
    if "source" in here:
        here |= {"revision", "base_vocab"}
    absent = {key: value for key, value in settings_document(shared).unwrap().items() if key not in here}
    if restored := save_settings(store.root, absent):
        log.info("Restored to settings.toml: %s", ", ".join(restored))
    # What settings.toml has now is no edit that was made since the backup's last training.
    write_json(store.last_trained, load_settings(store.root).model_dump(include=OWN_SETTINGS))
