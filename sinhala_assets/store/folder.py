"""A data folder's builds. Each is named by the hash of its plan, written aside and moved into place whole.

Pointer files say which builds are the latest and which were published. Whoever adds or checks a build
holds its `Store.asset_lock`, and whoever moves a pointer or removes a build holds `Store.lock`.
"""

import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sinhala_assets import files
from sinhala_assets.cache import Cache
from sinhala_assets.errors import DamagedError, UserError, explained, first_few
from sinhala_assets.files import log, sha256_file, sha256_json, stamp
from sinhala_assets.names import (
    AUDITING,
    CHECKPOINT,
    CONVERSION,
    DATASET,
    EVALUATION,
    FINETUNED,
    TO_CHECKPOINT,
)
from sinhala_assets.records import Contents, find_record, write_record
from sinhala_assets.store.build import BUILD_RECORD, Build
from sinhala_assets.store.current import is_current, point_current
from sinhala_assets.store.runs import Runs
from sinhala_assets.store.schema import BuildPlan, Pointer, Publication

FINETUNE_RECORD = "finetune.json"
DEMO_LOCK = ".state/demo.lock"
_SMALL_FILE = 1 << 20
_COMMANDS = {
    **dict.fromkeys(CONVERSION, "run"),
    **dict.fromkeys(AUDITING, "audit"),
    **dict.fromkeys((DATASET, FINETUNED), "finetune"),
    EVALUATION: "evaluate",
}


@dataclass(frozen=True)
class _KnownHash:
    stamp: list[int]
    sha256: str


class Store:
    """A data folder. With `quick`, no large file is hashed, since a tick has only a minute."""

    def __init__(self, root: Path, quick: bool = False) -> None:
        self.root = root
        self._quick = quick
        self.current = root / "current"
        self.state = root / ".state"
        self.runs = Runs(self.state)
        self.cache = Cache(self.state / "cache")
        self.held_out = self.state / "corpus/held_out.json"
        # The last training's settings. Where settings.toml differs, the user has edited it since.
        self.last_trained = self.state / "finetunes/last_settings.json"
        self.decisions = root / "decisions.csv"
        self.stamps_seen: dict[str, list[int] | None] = {}

    @property
    def is_demo(self) -> bool:
        """Whether this is the folder that --demo made."""
        return self.root.name == "demo" and (self.root / DEMO_LOCK).exists()

    @property
    def id(self) -> str:
        """Tells this data folder from the machine's others, in a link."""
        return sha256_json(str(self.root.resolve()))[:8]

    def command(self, name: str, *flags: str) -> str:
        """Returns a shell command on this data folder, which works from any directory."""
        place = ["--demo", "--data-dir", self.root.parent] if self.is_demo else ["--data-dir", self.root]
        return shlex.join(["sinhala-assets", name, *map(str, place), *flags])

    def remedy(self, asset: str, key: str = "") -> str:
        """Tells the user how to build an asset again, in the UI or a shell."""
        flags = ["--name", key] if asset == FINETUNED and key else []
        command = f", or run `{self.command(_COMMANDS[asset], *flags)}`" if asset in _COMMANDS else ""
        return f"Materialize {asset}{command}"

    def lock(self) -> AbstractContextManager[int]:
        """Returns the lock to hold while a pointer is moved or a build is removed."""
        return files.locked(self.state / "lock")

    def asset_lock(self, asset: str) -> AbstractContextManager[int]:
        """Returns the lock to hold while an asset is built or checked. Take it before `lock`."""
        return files.locked(self.state / f"{asset}.lock")

    def conversion_lock(self) -> AbstractContextManager[int]:
        """Returns the lock that lets one conversion run at a time."""
        return files.locked(self.state / "turn.lock")

    def folder(self, asset: str, key: str) -> Path:
        """Returns where a build is, or would be. A fine-tune's key is its name."""
        return self.root / "finetunes" / key if asset == FINETUNED else self.root / "builds" / asset / key

    def find(self, asset: str, key: str | None) -> Build | None:
        """Returns a build, or None if it is gone or its record is damaged."""
        with suppress(DamagedError):
            return Build(asset, self.folder(asset, key)) if key else None
        return None

    def find_intact(self, asset: str, key: str | None) -> Build | None:
        """Returns a build, or None if it is gone or one of its files has changed."""
        build = self.find(asset, key)
        return build if build and not build.rehash() else None

    def open(self, asset: str, key: str | None) -> Build:
        """Returns a build, or raises an error that says how to build it."""
        if key is None:
            raise UserError(asset, "has not been built in this data folder", self.remedy(asset))
        try:
            return Build(asset, self.folder(asset, key))
        except DamagedError as error:
            raise DamagedError(error.subject, error.cause, self.remedy(asset, key)) from None

    def verified(self, build: Build) -> Build:
        """Returns the build, or raises DamagedError if one of its files has changed."""
        if changed := build.rehash():
            path = build.folder / changed[0]
            cause = "changed after it was written" if path.exists() else "is gone"
            raise DamagedError(path, cause, self.remedy(build.asset, build.key))
        return build

    def read(self, asset: str, key: str | None) -> Build:
        """Opens a build whose files are about to be read, and verifies them."""
        return self.verified(self.open(asset, key))

    def builds(self, asset: str) -> list[Build]:
        """Lists an asset's builds, the most recently used first."""
        found = [self.find(asset, folder.name) for folder in self.folder(asset, "").glob("*")]
        return sorted(filter(None, found), key=lambda build: -build.state.used)

    def input_of(self, build: Build, asset: str) -> Build | None:
        """Finds the build of an asset that a build was made from, if it is still kept."""
        return next((own for own in self.builds(asset) if own.identity == build.plan.inputs.get(asset)), None)

    def intact_builds(self, asset: str) -> Iterator[Build]:
        """Yields those of `builds` whose files are as they were written."""
        return (build for build in self.builds(asset) if not build.rehash())

    def get_or_build(self, plan: BuildPlan, write: Callable[[Path], Contents]) -> tuple[Build, bool]:
        """Returns a plan's build, and whether it was reused. An absent or damaged one is written."""
        partial = self.root / f"builds/.{plan.asset}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        build = self.find_intact(plan.asset, plan.key)
        folder = self.folder(plan.asset, plan.key)
        if build:
            build.state.used = time.time()
            build.save()
            return build, True
        try:
            partial.mkdir(parents=True)
            written = Build.seal(partial, plan, write(partial))
            folder.parent.mkdir(exist_ok=True)
            if not folder.exists():
                partial.rename(folder)
            else:
                # The same inputs give the same bytes, so the set stays whole meanwhile.
                log.warning("%s had a missing or damaged file, and was built again", folder)
                for name in [*written.state.files, BUILD_RECORD]:
                    (folder / name).parent.mkdir(exist_ok=True)
                    (partial / name).replace(folder / name)
            files.sync(folder.parent)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        # Renaming a file changes its stamp.
        return self.verified(Build(plan.asset, folder)), False

    def digest(self, path: Path) -> str:
        """Returns the sha256 of a user's file, which is remembered while its stamp stays the same."""
        now = self.stamps_seen[str(path)] = stamp(path)
        if now is None or now[0] <= _SMALL_FILE:
            return sha256_file(path)
        known = self.cache.read("hashes", str(path), _KnownHash)
        if not known or known.stamp != now:
            if self._quick:
                return f"not hashed yet {now}"
            known = _KnownHash(now, sha256_file(path))
            self.cache.write("hashes", str(path), _KnownHash, known)
        return known.sha256

    @contextmanager
    def attempting(self, asset: str) -> Iterator[None]:
        """Leaves a note for `unfinished`, unless the work inside ends well. A killed run leaves it too."""
        note = self.state / "attempts" / asset
        files.write_text(note, "A later run is going on, or was stopped.")
        try:
            yield
        except (UserError, OSError) as error:
            files.write_text(note, f"A later run failed: {explained(error)}")
            raise
        note.unlink(missing_ok=True)

    def unfinished(self, asset: str) -> str:
        """Says what became of the last attempt to build an asset, or nothing if it was built."""
        with suppress(FileNotFoundError):
            return (self.state / "attempts" / asset).read_text(encoding="utf-8")
        return ""

    def latest(self) -> dict[str, str]:
        """Returns the key of each asset's last build, whether or not it passed."""
        return (find_record(self.state / "latest.json", Pointer) or Pointer()).builds

    def set_latest(self, build: Build) -> None:
        """Makes a build the last of its asset."""
        write_record(self.state / "latest.json", Pointer(self.latest() | {build.asset: build.key}))

    def publication(self) -> Publication:
        """Returns the builds that `current` was last moved to."""
        return find_record(self.state / "published.json", Publication) or Publication()

    def published(self, asset: str) -> Build | None:
        """Returns an asset's build in the publication."""
        return self.find(asset, self.publication().builds.get(asset))

    def publish(self, keys: dict[str, str], revision: str, needs_q4nx: bool = True) -> None:
        """Moves `current`, if the conversion's builds have all passed and were made from one another."""
        identities: dict[str, str] = {}
        for asset in CONVERSION:
            build = self.find(asset, keys.get(asset))
            if build and _is_sound(build, identities):
                identities[asset] = build.identity
            elif needs_q4nx or asset in TO_CHECKPOINT:
                log.warning("%s stays as it is: %s is unchecked or out of date", self.current, asset)
                return
            else:
                break
        point_current(self.current, self.open(CHECKPOINT, keys[CHECKPOINT]))
        builds = {asset: keys[asset] for asset in identities}
        write_record(self.state / "published.json", Publication(builds, time.time(), revision))

    def outdated(
        self, recipes: dict[str, dict[str, Any]], versions: dict[str, str], revision: str
    ) -> list[str]:
        """Lists how the published builds differ from those wanted. It hashes nothing."""
        reasons = []
        for asset, recipe in recipes.items():
            build = self.published(asset)
            if not build:
                reasons.append(f"{asset}: not built")
            elif touched := build.touched():
                reasons.append(f"{asset}: {first_few(touched)} was deleted or written to")
            elif changed := build.plan.differences(recipe):
                reasons.append(f"{asset}: {', '.join(changed)} changed")
            elif build.plan.version != versions[asset]:
                reasons.append(f"{asset}: version changed")
            elif not build.is_usable:
                reasons.append(f"{asset}: a check has failed")
        checkpoint = self.published(CHECKPOINT)
        if checkpoint and not is_current(self.current, checkpoint):
            reasons.append("the link `current` is gone or was moved")
        if checkpoint and self.publication().revision != revision:
            reasons.append("revision changed")
        return reasons

    def prune(self, asset: str, keep: int) -> None:
        """Keeps an asset's last good builds, and those that a pointer, a fine-tune or a checkpoint names."""
        paths = [*self.state.glob("*.json"), *self.state.glob("runs/*.json")]
        for work in self.root.glob("finetunes/*/trainer"):
            is_starting = files.is_locked(work.with_name(".lock"))
            if not is_starting and not find_record(work.with_name(FINETUNE_RECORD), Pointer):
                log.warning("%s is damaged or gone, so no build is pruned.", work.with_name(FINETUNE_RECORD))
                return
        paths += self.root.glob(f"finetunes/*/{FINETUNE_RECORD}")
        paths += self.root.glob("finetunes/*/trainer/saves/*.json")
        pointers = filter(None, (find_record(path, Pointer) for path in paths))
        builds = self.builds(asset)
        kept = {self.current.resolve().name, *(pointer.builds.get(asset) for pointer in pointers)}
        kept.update(build.plan.inputs.get(asset) for build in self.builds(FINETUNED) if not build.touched())
        kept.update([build.key for build in builds if build.is_usable][:keep])
        for build in builds:
            if build.key not in kept:
                build.remove()


def _is_sound(build: Build, identities: dict[str, str]) -> bool:
    """Says whether a build has passed, is intact, and was made from the builds with these identities."""
    if not build.is_usable or build.rehash():
        return False
    return all(identities.get(name, used) == used for name, used in build.plan.inputs.items())
