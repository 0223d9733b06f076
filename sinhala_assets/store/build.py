"""One build: a folder of finished files, their manifest, and a record of their stamps and checks."""

import os
import shutil
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from sinhala_assets.errors import DamagedError
from sinhala_assets.files import copy, sha256_file, stamp
from sinhala_assets.names import DATASET, LISTENER, SEGMENTS, SNAPSHOT
from sinhala_assets.records import MANIFEST, Contents, read_record, write_record
from sinhala_assets.store.schema import BuildPlan, BuildState

BUILD_RECORD = ".build.json"
M = TypeVar("M", bound=Contents)


class Build:
    """Raises DamagedError where the folder has no intact record."""

    def __init__(self, asset: str, folder: Path) -> None:
        self.asset = asset
        self.folder = folder
        self.key = folder.name
        self.state = read_record(folder / BUILD_RECORD, BuildState)
        if self.state.main not in self.state.files or self.state.files.keys() != self.state.stamps.keys():
            remedy = "Materialize its asset again"
            raise DamagedError(folder / BUILD_RECORD, "is damaged: it lacks a file", remedy)
        self.path = folder / self.state.main
        self.sha256 = self.state.files[self.state.main]
        # What a dependent's plan names, and `Store.input_of` follows. It is the main file's hash where that
        # is all that dependents read, so that a rebuild to the same bytes goes no further.
        self.identity = self.key if asset in (SNAPSHOT, SEGMENTS, LISTENER, DATASET) else self.sha256

    @classmethod
    def seal(cls, folder: Path, plan: BuildPlan, contents: Contents) -> Self:
        """Adds the manifest and the record to a folder of finished files."""
        files = contents.files | {MANIFEST: write_record(folder / MANIFEST, plan, contents)}
        stamps = {name: stamp(folder / name) for name in files}
        write_record(folder / BUILD_RECORD, BuildState(contents.main, files, stamps, {}, False, time.time()))
        return cls(plan.asset, folder)

    @cached_property
    def plan(self) -> BuildPlan:
        """What it was made from."""
        return read_record(self.folder / MANIFEST, BuildPlan)

    @property
    def is_usable(self) -> bool:
        """Whether every blocking check has run, and none blocks. One that cannot tell only warns."""
        return self.state.passed

    def manifest(self, kind: type[M]) -> M:
        """Reads its manifest as its asset's own type."""
        return read_record(self.folder / MANIFEST, kind)

    def save(self) -> None:
        """Stores `state`."""
        write_record(self.folder / BUILD_RECORD, self.state)

    def copy_part(self, prefix: str, folder: Path, recipe: dict[str, Any]) -> None:
        """Copies the files under `prefix`, if there are any, as a build of their own."""
        shutil.rmtree(folder, ignore_errors=True)
        names = [name.removeprefix(prefix) for name in self.state.files if name.startswith(prefix)]
        if hashes := {name: copy(self.folder / prefix / name, folder / name) for name in names}:
            Build.seal(folder, BuildPlan(folder.name, "1", recipe, {}), Contents(self.state.main, hashes))

    def touched(self) -> list[str]:
        """Lists the files whose stamps have changed. After `rehash`, only the damaged ones are left."""
        return [name for name, was in self.state.stamps.items() if stamp(self.folder / name) != was]

    def rehash(self, everything: bool = False) -> list[str]:
        """Hashes the touched files, and saves new stamps for the intact ones. Returns the others."""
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
        for name in [*(self.state.files.keys() - edited), f".{BUILD_RECORD}.partial", BUILD_RECORD]:
            (self.folder / name).unlink(missing_ok=True)
        for folder, _, _ in os.walk(self.folder, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)
