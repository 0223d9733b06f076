"""What was slow to compute, and can be computed again. Each entry is `KIND/KEY`, where KEY is a hash."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from sinhala_assets.errors import UserError
from sinhala_assets.files import sha256_json, user_folder, write_json
from sinhala_assets.records import find_record

T = TypeVar("T")
Item = TypeVar("Item")
KEY_LENGTH = 16


def hash_of(key: object) -> str:
    """Returns the name of the entry for a key, which is any JSON value."""
    return sha256_json(key)[:KEY_LENGTH]


class Cache:
    """An entry that is absent or damaged is computed again, so `clear` loses only time."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, kind: str, key: object, suffix: str = "") -> Path:
        """Returns where an entry is, or would be."""
        return self.root / kind / f"{hash_of(key)}{suffix}"

    def read(self, kind: str, key: object, model: type[T]) -> T | None:
        """Returns what `write` stored, if it is there and whole."""
        with suppress(OSError):
            return find_record(self.path(kind, key, ".json"), model)
        return None

    def write(self, kind: str, key: object, model: type[T], value: T) -> None:
        """Stores a value as JSON, unless the cache cannot be written."""
        with suppress(UserError, OSError):
            write_json(self.path(kind, key, ".json"), TypeAdapter(model).dump_python(value, mode="json"))

    def remembered(self, kind: str, key: object, model: type[T], compute: Callable[[], T]) -> T:
        """Returns the stored value, or computes and stores it."""
        value = self.read(kind, key, model)
        if value is None:
            value = compute()
            self.write(kind, key, model, value)
        return value

    def remembered_each(
        self,
        kind: str,
        key: object,
        model: Any,
        items: Mapping[str, Item],
        compute: Callable[[list[Item]], Iterable[T]],
    ) -> dict[str, T]:
        """Returns a value for each named item, and computes only the new ones. Ctrl-C loses none."""
        known = self.read(kind, key, dict[str, model]) or {}
        new = {name: item for name, item in items.items() if name not in known}
        if new:
            try:
                known.update(zip(new, compute(list(new.values())), strict=True))
            finally:
                self.write(kind, key, dict[str, model], known)
        return known

    def add_file(self, kind: str, key: object, suffix: str, write: Callable[[Path], str]) -> Path:
        """Stores a large file. `write` returns its sha256, which goes into its name for `is_whole`."""
        written = self.path(kind, key, f".{os.getpid()}")
        sha256 = write(written)
        return written.replace(self.path(kind, key, f"-{sha256[:KEY_LENGTH]}{suffix}"))

    def files(self, kind: str, key: object) -> list[Path]:
        """Lists what `add_file` stored under a key."""
        return list((self.root / kind).glob(f"{hash_of(key)}-*"))

    @staticmethod
    def is_whole(path: Path, sha256: str) -> bool:
        """Says whether a file of `add_file` had that hash when it was stored."""
        return path.stem.endswith(sha256[:KEY_LENGTH])

    def keep_only(self, kind: str, wanted: Collection[Path]) -> None:
        """Deletes the other entries of a kind."""
        for path in set((self.root / kind).glob("*")).difference(wanted):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def sizes(self) -> dict[str, int]:
        """Returns the bytes of each kind."""
        return {
            kind.name: sum(path.stat().st_size for path in kind.rglob("*") if path.is_file())
            for kind in sorted(self.root.glob("*"))
        }

    def clear(self) -> None:
        """Deletes every entry."""
        if self.root.exists():
            shutil.rmtree(self.root)


def machine_cache() -> Cache:
    """Returns the cache for what a voice needs on this machine, since a voice has no data folder."""
    return Cache(user_folder() / "cache")
