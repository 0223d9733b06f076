"""`current`: a link to the published checkpoint's folder, or a copy of it where there are no links."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from sinhala_assets import files
from sinhala_assets.errors import CircumstanceError, DamagedError
from sinhala_assets.records import write_record
from sinhala_assets.store.build import BUILD_RECORD, Build


def _copy_at(current: Path) -> Build | None:
    """Ours, or what a zip file or a cloud drive made of the link. With a file of the user's, it is theirs."""
    with suppress(DamagedError):
        copy = Build("current", current)
        if {path.name for path in current.iterdir()} <= {*copy.state.files, BUILD_RECORD}:
            return copy
    return None


def is_current(current: Path, checkpoint: Build) -> bool:
    """Says whether `current` is that checkpoint, as a link or as an untouched copy."""
    if current.is_symlink():
        return current.resolve() == checkpoint.folder.resolve()
    copy = _copy_at(current)
    return bool(copy and copy.state.files == checkpoint.state.files and not copy.touched())


def point_current(current: Path, checkpoint: Build) -> None:
    """Makes `current` one link to the checkpoint's folder, so that all its files move together."""
    partial, old = (current.with_name(f".{current.name}.{end}") for end in ("partial", "old"))
    # Some zip programs unpack a link as a file that holds its target.
    is_tiny = current.is_file() and current.stat().st_size < 100
    is_link = current.is_symlink() or (is_tiny and current.read_bytes().startswith(b"builds/"))
    copy = None if is_link else _copy_at(current)
    if current.exists() and not (is_link or copy):
        cause = "is not the pipeline's link, and will not be replaced"
        raise CircumstanceError(current, cause, "Move it away")
    _remove(partial, old)
    try:
        # Relative, so that the data folder can be moved.
        partial.symlink_to(os.path.relpath(checkpoint.folder, current.parent))
    except OSError:
        if copy and copy.state.files == checkpoint.state.files and not copy.rehash():
            return
        for name in checkpoint.state.files:
            files.copy(checkpoint.folder / name, partial / name)
        write_record(partial / BUILD_RECORD, checkpoint.state)
        Build("current", partial).rehash()
    # Only a link can replace a link in one step.
    if copy or (is_link and not partial.is_symlink()):
        current.rename(old)
    partial.replace(current)
    files.sync(current.parent)
    _remove(old)


def _remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
