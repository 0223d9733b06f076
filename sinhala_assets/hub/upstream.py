"""Finds upstream's files and their hashes, and copies them into a snapshot, each verified."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from sinhala_assets.errors import CircumstanceError, DamagedError, UnreachableError, UserError
from sinhala_assets.files import copy
from sinhala_assets.names import CHECKPOINT, SNAPSHOT, STAND_IN_MARKER
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, HubFile, LocalFile, Origin, SnapshotManifest, Store
from sinhala_assets.text.vocab import BASE_VOCAB_NAMES, base_vocab_beside
from sinhala_assets.weights.formats import local_files, model_files, parse_index
from sinhala_assets.weights.header import MAX_HEADER_BYTES

# The Hub's client is slow to import, and a local source has no use for it.
if TYPE_CHECKING:
    from sinhala_assets.hub.client import Hub

BASE_VOCAB = "vocab.txt"


def find_origin(store: Store, settings: Settings, commit: str = "", attempts: int = 4) -> Origin:
    """Finds upstream's files as they are now, or at a commit. A built commit needs no network."""
    if settings.source_is_local:
        return _local_origin(store, settings.source)
    for _, manifest in _snapshots_of(store, settings.source):
        if manifest.origin.commit == commit:
            return manifest.origin
    from sinhala_assets.hub.client import Hub

    return _hub_origin(Hub(attempts), settings.source, commit or settings.revision or None)


def offline_origin(store: Store, settings: Settings, error: UnreachableError) -> tuple[Origin, str]:
    """Finds a copy to go on with offline, and a notice of which it is. Raises `error` if there is none."""
    from sinhala_assets.hub.client import CachedHub

    def notice(origin: Origin, what: str) -> tuple[Origin, str]:
        going_on = f"Going on with {what} of commit {origin.commit}, which may not be the newest."
        return origin, f"Offline: {error.cause}. {going_on}"

    publication = store.publication()
    snapshots = _snapshots_of(store, settings.source)
    for build, manifest in snapshots:
        is_wanted = settings.revision in ("", publication.revision, manifest.origin.commit)
        if is_wanted and build.key == publication.builds.get(SNAPSHOT):
            return notice(manifest.origin, "the published snapshot")
    # A snapshot passes its own checks even with NaN in it, so one that has been converted comes first.
    converted = {build.plan.inputs[SNAPSHOT] for build in store.builds(CHECKPOINT) if build.is_usable}
    for build, manifest in sorted(snapshots, key=lambda found: found[0].key not in converted):
        is_wanted = settings.revision in ("", manifest.origin.commit, manifest.revision)
        if is_wanted and build.is_usable and not build.rehash():
            return notice(manifest.origin, "the verified snapshot")
    with suppress(UserError):
        cached = _hub_origin(CachedHub(), settings.source, settings.revision or None)
        if BASE_VOCAB in cached.files or settings.base_vocab:
            return notice(cached, "the Hugging Face cache's copy")
    raise error


def published_origin(store: Store, settings: Settings) -> Origin | None:
    """Returns the published snapshot's origin, if that is the configured source and revision."""
    publication = store.publication()
    for build, manifest in _snapshots_of(store, settings.source):
        if build.key == publication.builds.get(SNAPSHOT) and publication.revision == settings.revision:
            return manifest.origin
    return None


def _snapshots_of(store: Store, source: str) -> list[tuple[Build, SnapshotManifest]]:
    found = []
    for build in store.builds(SNAPSHOT):
        with suppress(DamagedError):
            found.append((build, build.manifest(SnapshotManifest)))
    return [(build, manifest) for build, manifest in found if manifest.origin.source == source]


def _local_origin(store: Store, source: str) -> Origin:
    main, *others = local_files(Path(source))
    if not main.is_file():
        raise UserError(main, "is not a file or a folder that exists", "Set `source` to a path or OWNER/REPO")
    paths = {str(path.relative_to(main.parent)): path for path in (main, *others)}
    if vocabs := base_vocab_beside(main):
        paths[BASE_VOCAB] = vocabs[0]
    files = {name: LocalFile(store.digest(path), str(path)) for name, path in paths.items()}
    return Origin(source, None, main.name, dict(files), (main.parent / STAND_IN_MARKER).exists())


def _hub_origin(hub: "Hub", source: str, revision: str | None) -> Origin:
    """`source` is OWNER/REPO, or the hf:// address of a weight file, an index or a folder."""
    from sinhala_assets.hub.client import parse_address

    repo, pinned, named = parse_address(source) if source.startswith("hf://") else (source, None, "")
    commit, listed = hub.listing(repo, revision or pinned)
    folder = f"{named.rstrip('/')}/"
    inside = [name.removeprefix(folder) for name in listed if name.startswith(folder)]
    if not inside:
        folder = ""

    def shards_of(index: str) -> list[str]:
        file = hub.file(repo, commit, folder + index)
        return sorted(set(parse_index(hub.read(file, 0, min(file.size, MAX_HEADER_BYTES)), file).values()))

    try:
        names = model_files("" if inside else named, inside or listed, shards_of, source)
    except DamagedError as error:
        raise error.on_the_hub(error.subject) from None
    paths = [PurePosixPath(folder + name) for name in names]
    main = paths[0]
    remote = {str(path.relative_to(main.parent)): str(path) for path in paths}
    vocabs = [str(place / name) for place in (main.parent, PurePosixPath()) for name in BASE_VOCAB_NAMES]
    if vocab := next((name for name in vocabs if name in listed), None):
        remote[BASE_VOCAB] = vocab
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda name: hub.file(repo, commit, name), remote.values())
        files = {name: HubFile(file.digest, file) for name, file in zip(remote, found, strict=True)}
    return Origin(source, commit, main.name, dict(files), STAND_IN_MARKER in listed)


def snapshot_files(store: Store, settings: Settings, origin: Origin) -> dict[str, LocalFile | HubFile]:
    """Returns upstream's files, with the user's `base_vocab` in place of its own."""
    own = settings.base_vocab
    return origin.files | ({BASE_VOCAB: LocalFile(store.digest(Path(own)), own)} if own else {})


def write_snapshot(folder: Path, store: Store, settings: Settings, origin: Origin) -> SnapshotManifest:
    """Fetches each file into the folder of a build."""
    wanted = snapshot_files(store, settings, origin)
    files = {name: _fetch(store, file, folder / name) for name, file in wanted.items()}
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
    return copy(Hub().cached(file.remote), path)
