"""The data folder: builds, their manifests, the `current` link, and retention.

A build is a folder named by the hash of what it was made from. It is written elsewhere and moved
into place whole. Pointer files say which builds a run has made, which are the latest, and which
were published. Whoever changes any of it holds `Store.lock()`.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sinhala_assets import files
from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import read_json, sha256_file, sha256_json, stamp, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
# What changes while a build stays the same: file stamps, check verdicts and the last use.
_RECORD = ".build.json"
FINETUNE_RECORD = "finetune.json"
_SMALL_FILE = 1 << 20


def read_versioned(path: Path) -> dict[str, Any]:
    document = read_json(path)
    if document.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        cause = f"has format version {document['format_version']}, and this release reads {FORMAT_VERSION}"
        raise UserError(path, cause, "Upgrade sinhala-assets, or use another --data-dir")
    return document


def write_versioned(path: Path, document: dict[str, Any]) -> str:
    return write_json(path, {"format_version": FORMAT_VERSION, **document})


@dataclass(frozen=True)
class Written:
    """What a step wrote: its main file, each file's sha256, and more for the manifest."""

    main: str
    files: dict[str, str]
    details: dict[str, Any]


class Build:
    def __init__(self, folder: Path) -> None:
        self.folder, self.key = folder, folder.name
        self._record = read_versioned(folder / _RECORD)

    @classmethod
    def seal(cls, folder: Path, origin: dict[str, Any], written: Written) -> "Build":
        """Adds the manifest and the record to a folder of finished files."""
        manifest = {**origin, "main": written.main, "files": written.files, **written.details}
        hashes = written.files | {MANIFEST: write_versioned(folder / MANIFEST, manifest)}
        stamps = {name: stamp(folder / name) for name in hashes}
        record = {"main": written.main, "files": hashes, "stamps": stamps, "verdicts": {}, "passed": False}
        write_versioned(folder / _RECORD, record | {"used": time.time()})
        return cls(folder)

    def __bool__(self) -> bool:
        return bool(self._record)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return read_versioned(self.folder / MANIFEST)

    @property
    def path(self) -> Path:
        return self.folder / str(self._record["main"])

    @property
    def sha256(self) -> str:
        return self.hashes[self._record["main"]]

    @property
    def hashes(self) -> dict[str, str]:
        return dict(self._record["files"])

    @property
    def verdicts(self) -> dict[str, dict[str, Any]]:
        return dict(self._record["verdicts"])

    @property
    def passed(self) -> bool:
        """Whether every blocking check has run on this build and passed."""
        return bool(self._record.get("passed"))

    @property
    def used(self) -> float:
        return float(self._record["used"])

    def update(self, **changes: Any) -> None:
        self._record |= changes
        write_json(self.folder / _RECORD, self._record)

    def touched(self) -> list[str]:
        """The files that may have changed. Reads none of them."""
        return [name for name, was in self._record["stamps"].items() if stamp(self.folder / name) != was]

    def altered(self) -> list[str]:
        """The files that are gone or have changed. Hashes only those that were touched."""
        now = {name: stamp(self.folder / name) for name in self.touched()}
        same = {n: s for n, s in now.items() if s and sha256_file(self.folder / n) == self.hashes[n]}
        if same:
            self.update(stamps=self._record["stamps"] | same)
        return [name for name in now if name not in same]

    def remove(self) -> None:
        """Leaves what the pipeline did not write. The record goes last, so a cut-off removal is redone."""
        theirs = self.altered()
        for name in self.hashes.keys() - theirs:
            (self.folder / name).unlink(missing_ok=True)
        (self.folder / f".{_RECORD}.partial").unlink(missing_ok=True)
        (self.folder / _RECORD).unlink()
        for folder, _, _ in os.walk(self.folder, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)


class Store:
    """With `quick`, no large file is ever hashed: a schedule's tick has a minute."""

    def __init__(self, root: Path, quick: bool = False) -> None:
        self.root, self._quick = root, quick
        self.current, self.finetunes = root / "current", root / "finetunes"
        self._builds, self._state = root / "builds", root / ".state"
        self._runs = self._state / "runs"
        self.stamps_seen: dict[str, list[int] | None] = {}

    def lock(self) -> AbstractContextManager[int]:
        return files.locked(self._state / "lock")

    def build(self, asset: str, key: str) -> Build:
        return Build(self._builds / asset / key)

    def builds(self, asset: str) -> list[Build]:
        """The most recently used first."""
        found = [build for folder in (self._builds / asset).glob("*") if (build := Build(folder))]
        return sorted(found, key=lambda build: -build.used)

    def obtain(self, origin: dict[str, Any], write: Callable[[Path], Written]) -> tuple[Build, bool]:
        """The build for `origin`, written if it is absent or altered, and whether it was reused."""
        partial = self._builds / ".partial"
        shutil.rmtree(partial, ignore_errors=True)
        build = self.build(origin["asset"], sha256_json(origin)[:16])
        if build and not build.altered():
            build.update(used=time.time())
            return build, True
        try:
            partial.mkdir(parents=True)
            names = [*Build.seal(partial, origin, write(partial)).hashes, _RECORD]
            build.folder.parent.mkdir(exist_ok=True)
            if not build.folder.exists():
                partial.rename(build.folder)
            else:
                # A repair. The same inputs give the same bytes, so the set stays whole meanwhile.
                for name in names:
                    (build.folder / name).parent.mkdir(exist_ok=True)
                    (partial / name).replace(build.folder / name)
            files.sync(build.folder.parent)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        build = Build(build.folder)
        build.altered()  # a repair renames files, which changes their stamps
        return build, False

    def digest(self, path: Path) -> str:
        """The sha256 of a user's file, remembered while its stamp stays the same."""
        now = self.stamps_seen[str(path)] = stamp(path)
        if now is None or now[0] <= _SMALL_FILE:
            return sha256_file(path)
        memo = self._state / "hashes" / f"{sha256_json(str(path))[:32]}.json"
        if (known := read_json(memo)).get("stamp") == now:
            return str(known["sha256"])
        if self._quick:
            return f"not hashed yet {now}"
        write_json(memo, {"stamp": now, "sha256": (digest := sha256_file(path))})
        return digest

    def remembered(self, key: object, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        memo = self._state / "memos" / f"{sha256_json(key)[:32]}.json"
        if not (value := read_json(memo)):
            write_json(memo, value := compute())
        return value

    def note(self, run_id: str, asset: str, build: Build) -> None:
        for pointer in (self._runs / f"{run_id}.json", self._state / "latest.json"):
            write_versioned(pointer, {"builds": _keys(pointer) | {asset: build.key}})

    def seen_by(self, run_id: str, asset: str, prefer_published: bool = False) -> Build | None:
        """The build that this run made, else the published one if that is preferred, else the latest."""
        published = _keys(self._state / "published.json") if prefer_published else {}
        keys = _keys(self._state / "latest.json") | published | _keys(self._runs / f"{run_id}.json")
        return (self.build(asset, keys[asset]) or None) if asset in keys else None

    def published(self, asset: str) -> Build | None:
        keys = _keys(self._state / "published.json")
        return (self.build(asset, keys[asset]) or None) if asset in keys else None

    def last_publication(self) -> dict[str, Any]:
        """Its "time", and the "revision" that was asked for."""
        return {"time": 0.0, "revision": ""} | read_versioned(self._state / "published.json")

    def publish(self, builds: dict[str, Build], current: Build, revision: str) -> None:
        """`current` is one link to one folder, so the checkpoint, vocab and manifest move together."""
        if self.current.exists() and not self.current.is_symlink():
            raise CircumstanceError(
                self.current, "is not the pipeline's link, and will not be replaced", "Move it away"
            )
        files.point_link(self.current, current.folder)
        keys = {asset: build.key for asset, build in builds.items()}
        write_versioned(
            self._state / "published.json", {"builds": keys, "time": time.time(), "revision": revision}
        )

    def prune(self, assets: list[str], keep: int) -> None:
        """Keeps the last good builds of each asset, and whatever a pointer or a fine-tune stands on."""
        pointers = [*self._state.glob("*.json"), *self._runs.glob("*.json")]
        pointers += self.finetunes.glob(f"*/{FINETUNE_RECORD}")
        needed = {key for pointer in pointers for key in _keys(pointer).values()} | {
            self.current.resolve().name
        }
        for asset in assets:
            builds = self.builds(asset)
            kept = [build.key for build in builds if build.passed][:keep]
            for build in builds:
                if build.key not in needed and build.key not in kept:
                    build.remove()

    @contextmanager
    def running(self, run_id: str) -> Iterator[None]:
        """Marks this process as working for a run. Only a kill leaves the mark behind, unlocked."""
        mark = self._runs / f"{run_id}.{os.getpid()}.alive"
        with ExitStack() as stack:
            # So that nobody sees the mark between its creation and its lock.
            with files.locked(self._state / "marks.lock"):
                stack.enter_context(files.locked(mark))
            stack.callback(mark.unlink, missing_ok=True)
            yield

    def run_states(self) -> dict[str, str]:
        """For each run with files here: "alive", "killed", or "idle" (over, or between two processes)."""
        states = dict.fromkeys((pointer.stem for pointer in self._runs.glob("*.json")), "idle")
        with files.locked(self._state / "marks.lock"):
            for mark in self._runs.glob("*.alive"):
                run_id = mark.name.split(".")[0]
                if files.is_locked(mark):
                    states[run_id] = "alive"
                elif mark.exists() and states.get(run_id) != "alive":
                    states[run_id] = "killed"
        return states

    def forget_run(self, run_id: str) -> None:
        for path in self._runs.glob(f"*{run_id}.*"):
            path.unlink(missing_ok=True)


def _keys(pointer: Path) -> dict[str, str]:
    return dict(read_versioned(pointer).get("builds", {}))
