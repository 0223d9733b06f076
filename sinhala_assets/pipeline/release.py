"""The conversion as a whole: when it is due, and when its result becomes `current`."""

from dataclasses import dataclass

from sinhala_assets.errors import some
from sinhala_assets.files import log, sha256_json
from sinhala_assets.pipeline.checkpoint import Checkpoint
from sinhala_assets.pipeline.packed import PackedModel
from sinhala_assets.pipeline.report import ValidationReport
from sinhala_assets.pipeline.snapshot import Snapshot
from sinhala_assets.pipeline.step import CHECKPOINT, DATASET, SNAPSHOT, Step, identity
from sinhala_assets.pipeline.vocab import SinhalaVocab
from sinhala_assets.settings import Settings
from sinhala_assets.store import Build, Store

CONVERSION: tuple[type[Step], ...] = (Snapshot, SinhalaVocab, Checkpoint, PackedModel, ValidationReport)


@dataclass(frozen=True)
class Decision:
    """`wanted` names the inputs, so that failed attempts at the same ones can be counted."""

    due: bool
    why: str
    wanted: str = ""
    commit: str | None = None


def built_commit(store: Store, settings: Settings) -> str | None:
    """The Hub commit of the published snapshot, if that came from the configured source and revision."""
    snapshot = store.published(SNAPSHOT)
    origin = snapshot.manifest.get("origin", {}) if snapshot else {}
    same = (
        origin.get("source") == settings.source and store.last_publication()["revision"] == settings.revision
    )
    return origin["commit"] if same else None


def decide(store: Store, settings: Settings, ask_upstream: bool) -> Decision:
    """Compares what is wanted with what was published. Without `ask_upstream` it uses no network."""
    snapshot = Snapshot(store, settings)
    snapshot.attempts, snapshot.may_be_offline = 1, False
    if not (ask_upstream or settings.source_is_local):
        snapshot.commit = built_commit(store, settings)
        if snapshot.commit is None:
            return Decision(
                False, "Nothing is built from this source and revision yet; that is left to the schedule."
            )
    steps = [snapshot, *(kind(store, settings) for kind in CONVERSION[1:])]
    wanted = {step.name: step.recipe() | {"version": step.version} for step in steps}
    reasons = [f"{name}: {why}" for name in wanted if (why := _outdated(store.published(name), wanted[name]))]
    checkpoint = store.published(CHECKPOINT)
    if checkpoint and store.current.resolve() != checkpoint.folder.resolve():
        reasons.append("the link `current` is gone or was moved")
    if checkpoint and store.last_publication()["revision"] != settings.revision:
        reasons.append("revision changed")
    why = "; ".join(reasons) or "Nothing changed: the published build has these inputs, and is whole."
    # With the stamps, so that a file which was read half saved gets another try once it is whole.
    return Decision(bool(reasons), why, sha256_json([wanted, store.stamps_seen])[:16], snapshot.origin.commit)


def _outdated(build: Build | None, wanted: dict[str, object]) -> str | None:
    if not build:
        return "not built"
    if touched := build.touched():
        return f"{some(touched)} was deleted or written to"
    built = build.manifest["recipe"] | {"version": build.manifest["version"]}
    if changed := [key for key in wanted if wanted[key] != built.get(key)]:
        return f"{', '.join(changed)} changed"
    return None if build.passed else "a check has failed"


def publish(store: Store, run_id: str, revision: str) -> bool:
    """Moves `current`, if all five builds have passed and were made from one another."""
    builds = {kind.name: build for kind in CONVERSION if (build := store.seen_by(run_id, kind.name))}
    for kind in CONVERSION:
        build = builds.get(kind.name)
        whole = build and build.passed and not build.altered()
        if not (
            build and whole and all(build.manifest["inputs"][n] == identity(n, builds[n]) for n in kind.needs)
        ):
            log.warning("%s stays as it is: %s is unchecked or out of date", store.current, kind.name)
            return False
    store.publish(builds, builds[CHECKPOINT], revision)
    return True


def prune(store: Store, settings: Settings) -> None:
    store.prune([*(kind.name for kind in CONVERSION), DATASET], settings.keep_builds)
