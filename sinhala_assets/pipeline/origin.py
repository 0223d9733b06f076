"""Which files make up the upstream model, and their hashes, found without downloading any weights."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from sinhala_assets.errors import UserError
from sinhala_assets.f5.standin import MARKER
from sinhala_assets.store import Store
from sinhala_assets.text.vocab import BASE_VOCAB_NAMES, base_vocab_beside
from sinhala_assets.weights.formats import INDEX_SUFFIX, choose_weights, main_file, parse_index, shard_names
from sinhala_assets.weights.header import MAX_HEADER_BYTES

if TYPE_CHECKING:
    from sinhala_assets.hub import Hub

BASE_VOCAB = "vocab.txt"


@dataclass(frozen=True)
class Origin:
    """`files` maps each name in the snapshot to its "digest" and either a local "path" or a "remote" file."""

    source: str
    commit: str | None
    main: str
    files: dict[str, dict[str, Any]]
    stand_in: bool


def local_file(store: Store, path: Path) -> dict[str, Any]:
    return {"digest": store.digest(path), "path": str(path)}


def local_origin(store: Store, source: str) -> Origin:
    main = main_file(Path(source))
    if not main.is_file():
        raise UserError(main, "is not a file or a folder that exists", "Give --source a path or OWNER/REPO")
    names = [main.name, *(shard_names(main) if main.name.endswith(INDEX_SUFFIX) else ())]
    paths = {name: main.parent / name for name in names}
    if vocabs := base_vocab_beside(main):
        paths[BASE_VOCAB] = vocabs[0]
    if absent := [name for name, path in paths.items() if not path.is_file()]:
        raise UserError(
            main, f"lists the shard {absent[0]}, which is missing", "Download the whole model again"
        )
    files = {name: local_file(store, path) for name, path in paths.items()}
    return Origin(source, None, main.name, files, (main.parent / MARKER).exists())


def hub_origin(hub: "Hub", source: str, revision: str | None) -> Origin:
    """`source` is OWNER/REPO, or an hf:// address of one weight file or index."""
    from sinhala_assets.hub import parse_address

    repo, pinned, named = parse_address(source) if source.startswith("hf://") else (source, None, "")
    commit, listed = hub.listing(repo, revision or pinned)

    def shards_of(index: str) -> list[str]:
        file = hub.file(repo, commit, index)
        text = hub.read(file, 0, min(file.size, MAX_HEADER_BYTES))
        return sorted(set(parse_index(text, f"hf://{repo}/{index}").values()))

    main = PurePosixPath(named or choose_weights(listed, shards_of, source))
    names = [main.name, *(shards_of(str(main)) if main.name.endswith(INDEX_SUFFIX) else ())]
    remote = {name: str(main.parent / name) for name in names}
    vocabs = [str(folder / name) for folder in (main.parent, PurePosixPath()) for name in BASE_VOCAB_NAMES]
    if vocab := next((name for name in vocabs if name in listed), None):
        remote[BASE_VOCAB] = vocab
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda name: hub.file(repo, commit, name), remote.values())
        files = {name: {"digest": f.digest, "remote": vars(f)} for name, f in zip(remote, found, strict=True)}
    return Origin(source, commit, main.name, files, MARKER in listed)
