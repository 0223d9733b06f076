"""One build: a folder of finished files, their manifest, and a record of their stamps and checks."""

import os
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from sinhala_assets.errors import DamagedError
from sinhala_assets.files import sha256_file, stamp
from sinhala_assets.names import DATASET, SNAPSHOT
from sinhala_assets.store.records import BuildState, Contents, Plan, read_record, write_record

MANIFEST = "manifest.json"
STATE = ".build.json"
M = TypeVar("M", bound=Contents)


class Build:
    """Raises DamagedError where the folder has no sound record."""

    def __init__(self, asset: str, folder: Path) -> None:
        self.asset, self.folder, self.key = asset, folder, folder.name
        self.state = read_record(folder / STATE, BuildState)
        if self.state.main not in self.state.files or self.state.files.keys() != self.state.stamps.keys():
            raise DamagedError(folder / STATE, "is damaged: it lacks a file", "Materialize its asset again")
        self.path, self.sha256 = folder / self.state.main, self.state.files[self.state.main]
        # What dependents are built from: content, so that a rebuild to the same bytes goes no further.
        self.identity = self.key if asset in (SNAPSHOT, DATASET) else self.sha256

    @classmethod
    def seal(cls, folder: Path, plan: Plan, contents: Contents) -> Self:
        """Adds the manifest and the record to a folder of finished files."""
        files = contents.files | {MANIFEST: write_record(folder / MANIFEST, plan, contents)}
        stamps = {name: stamp(folder / name) for name in files}
        write_record(folder / STATE, BuildState(contents.main, files, stamps, {}, False, time.time()))
        return cls(plan.asset, folder)

    @cached_property
    def plan(self) -> Plan:
        return read_record(self.folder / MANIFEST, Plan)

    def manifest(self, kind: type[M]) -> M:
        return read_record(self.folder / MANIFEST, kind)

    def save(self) -> None:
        write_record(self.folder / STATE, self.state)

    def adopt(self, name: str) -> None:
        """Counts one more file in the folder as the build's own."""
        self.state.files[name] = sha256_file(self.folder / name)
        self.state.stamps[name] = stamp(self.folder / name)
        self.save()

    def touched(self) -> list[str]:
        """The files that may have changed, going by their stamps. After `rehash`, those that have."""
        return [name for name, was in self.state.stamps.items() if stamp(self.folder / name) != was]

    def rehash(self, everything: bool = False) -> list[str]:
        """Hashes the touched files, and saves new stamps for the sound ones. Returns the others."""
        stamps = dict(self.state.stamps)
        for name in self.state.files if everything else self.touched():
            now = stamp(self.folder / name)
            stamps[name] = now if now and sha256_file(self.folder / name) == self.state.files[name] else []
        if stamps != self.state.stamps:
            self.state.stamps = stamps
            self.save()
        return self.touched()

    def remove(self) -> None:
        """Leaves what the pipeline did not write. The record goes last, so a cut-off removal is redone."""
        edited = self.rehash()
        for name in [*(self.state.files.keys() - edited), f".{STATE}.partial", STATE]:
            (self.folder / name).unlink(missing_ok=True)
        for folder, _, _ in os.walk(self.folder, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)
