"""Copies upstream's files into a snapshot, each verified by its hash."""

from contextlib import suppress
from pathlib import Path

from sinhala_assets.errors import CircumstanceError, DamagedError
from sinhala_assets.files import copy
from sinhala_assets.hub.upstream import BASE_VOCAB
from sinhala_assets.names import SNAPSHOT
from sinhala_assets.settings import Settings
from sinhala_assets.store import HubFile, LocalFile, Origin, SnapshotManifest, Store


def snapshot_files(store: Store, settings: Settings, origin: Origin) -> dict[str, LocalFile | HubFile]:
    """Returns upstream's files, with the user's `base_vocab` in place of its own."""
    own = settings.base_vocab
    return origin.files | ({BASE_VOCAB: LocalFile(store.digest(Path(own)), own)} if own else {})


def write_snapshot(folder: Path, store: Store, settings: Settings, origin: Origin) -> SnapshotManifest:
    """Fetches each file into the folder of a build."""
    files = {
        name: _fetch(store, file, folder / name)
        for name, file in snapshot_files(store, settings, origin).items()
    }
    return SnapshotManifest(origin.main, files, origin, settings.revision)


def _fetch(store: Store, file: LocalFile | HubFile, path: Path) -> str:
    if isinstance(file, LocalFile):
        if copy(Path(file.path), path) != file.digest:
            raise CircumstanceError(file.path, "changed while it was being copied", "Run again")
        return file.digest
    from sinhala_assets.hub.client import Hub

    # The user may have cleared the Hub's cache since another snapshot got this file.
    for build in store.builds(SNAPSHOT):
        with suppress(DamagedError, FileNotFoundError):
            for name, digest in build.plan.recipe["files"].items():
                sha256 = build.state.files[name]
                if digest == file.digest and copy(build.folder / name, path) == sha256:
                    return sha256
    return Hub().download(file.remote, path)
