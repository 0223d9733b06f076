"""indicf5_snapshot: a verified copy of the upstream weights and base vocab."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from sinhala_assets.defs.checks import Check, check_specs, require_equal, run_checks, well_formed
from sinhala_assets.defs.metadata import Metadata, materialization, table
from sinhala_assets.defs.run import Events, Run
from sinhala_assets.defs.sources import observe_upstream
from sinhala_assets.errors import CircumstanceError, DamagedError, UnreachableError, UserError
from sinhala_assets.f5.architecture import load_architecture
from sinhala_assets.f5.bridge import load_ahead, real_ema
from sinhala_assets.f5.plan import EMA_STATE, sort_tensors
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.upstream import BASE_VOCAB, copy_ahead, find_origin, offline_origin
from sinhala_assets.files import copy, has_digest, log
from sinhala_assets.names import SNAPSHOT, UPSTREAM
from sinhala_assets.reports.changes import Change, tensor_changes, token_changes
from sinhala_assets.settings import Settings
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import Store
from sinhala_assets.store.records import HubFile, LocalFile, Origin, Plan, SnapshotManifest, Verdict
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.source import is_float

VERSION = "1"


class SnapshotConfig(dg.Config):
    commit: str = Field(default="", description="Build from this Hub commit, for this run only.")


def checksum(run: Run, build: Build) -> Verdict:
    """Each file on disk has the hash that upstream gave for it."""
    digests, touched = build.plan.recipe["files"], build.touched()
    for name, digest in digests.items():
        # An untouched file was hashed in this step, as it was written or before the checks.
        if name in touched or not (
            build.state.files[name] == digest or has_digest(build.folder / name, digest)
        ):
            raise UserError(build.folder / name, "is not what upstream gave", run.store.remedy(SNAPSHOT))
    return Verdict(True, f"{len(digests)} files have upstream's hashes")


def header_well_formed(run: Run, build: Build) -> Verdict:
    """The weight files open, and their headers account for every byte."""
    with _naming_originals(run, build):
        return Verdict(True, well_formed(build.path))


def reference_layout(run: Run, build: Build) -> Verdict:
    """The tensors are those of f5-tts's model in the configured architecture."""
    architecture = load_architecture(run.settings.architecture)
    with _naming_originals(run, build):
        weights = open_weights(build.path)
        kept, dropped = sort_tensors(weights)
        if BASE_VOCAB not in build.state.files:
            cause = "has no base vocab beside it (checkpoints/vocab.txt or vocab.txt)"
            raise UserError(build.path, cause, "Set `base_vocab` to the vocab that it was trained on")
        tokens = len(read_vocab(build.folder / BASE_VOCAB).tokens)
        reference = real_ema(run.store, architecture, tokens).tensors
        reference = {name: entry for name, entry in reference.items() if name not in EMA_STATE}
        # Any float type will do, since it is widened to F32.
        layout = {
            name: ("F32" if is_float(weights.dtype(stored)) else weights.dtype(stored), weights.shape(stored))
            for name, stored in kept.items()
        }
        what = f"the architecture {architecture.name} with a base vocab of {tokens} tokens"
        require_equal(build.path, layout, reference, what, "Check `architecture` and `base_vocab`")
    return Verdict(True, f"{len(kept)} tensors fit {what}; {len(dropped)} others will be dropped")


CHECKS = [Check(checksum), Check(header_well_formed), Check(reference_layout)]


@dg.multi_asset(
    specs=[dg.AssetSpec(SNAPSHOT, deps=[UPSTREAM], kinds={"huggingface"}, code_version=VERSION)],
    check_specs=check_specs(SNAPSHOT, CHECKS),
    group_name="upstream",
    can_subset=True,
)
def indicf5_snapshot(
    context: dg.AssetExecutionContext, config: SnapshotConfig, pipeline: dg.ResourceParam[Run]
) -> Events:
    """The upstream weights and their vocab, from the Hub at one commit or from a local path, copied into
    the data folder and verified by hash."""
    with pipeline.working(context):
        if context.selected_asset_keys:
            store, settings, notes = pipeline.store, pipeline.settings, {}
            load_ahead(store)
            copy_ahead(store, settings)
            try:
                origin = find_origin(store, settings, config.commit)
            except UnreachableError as error:
                if config.commit:
                    raise
                origin, offline = offline_origin(store, settings, error)
                log.warning(offline)
                notes["offline"] = pipeline.notice(offline)
            upstream = observe_upstream(origin, settings)
            # A pinned or an offline run has not seen upstream as it is now.
            if settings.source_is_local or not (config.commit or notes):
                yield upstream
            build, reused = pipeline.build(
                lambda: Plan(SNAPSHOT, VERSION, recipe(store, settings, origin), {}),
                lambda folder: _write(folder, store, settings, origin),
            )
            shutil.rmtree(store.incoming, ignore_errors=True)
            yield materialization(build, reused, notes | _describe(pipeline, build, origin), upstream)
        yield from run_checks(context, pipeline, SNAPSHOT, CHECKS)


def recipe(store: Store, settings: Settings, origin: Origin) -> dict[str, Any]:
    return {
        "source": origin.source,
        "files": {name: file.digest for name, file in _files(store, settings, origin).items()},
        "stand_in": origin.stand_in,
        "architecture": load_architecture(settings.architecture).flags,
    }


def _files(store: Store, settings: Settings, origin: Origin) -> dict[str, LocalFile | HubFile]:
    own = settings.base_vocab
    return origin.files | ({BASE_VOCAB: LocalFile(store.digest(Path(own)), own)} if own else {})


def _write(folder: Path, store: Store, settings: Settings, origin: Origin) -> SnapshotManifest:
    files = {
        name: _fetch(store, file, folder / name) for name, file in _files(store, settings, origin).items()
    }
    return SnapshotManifest(origin.main, files, origin, settings.revision)


def _fetch(store: Store, file: LocalFile | HubFile, path: Path) -> str:
    if isinstance(file, LocalFile):
        if (store.incoming / file.digest).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            (store.incoming / file.digest).replace(path)
        elif copy(Path(file.path), path) != file.digest:
            raise CircumstanceError(file.path, "changed while it was being copied", "Run again")
        return file.digest
    from sinhala_assets.hub import Hub

    # The user may have cleared the Hub's cache since another snapshot got this file.
    for build in store.builds(SNAPSHOT):
        with suppress(DamagedError, FileNotFoundError):
            for name, digest in build.plan.recipe["files"].items():
                sha256 = build.state.files[name]
                if digest == file.digest and copy(build.folder / name, path) == sha256:
                    return sha256
    return Hub().download(file.remote, path)


def _describe(run: Run, build: Build, origin: Origin) -> Metadata:
    names = build.plan.recipe["files"]
    rows = [(name, (build.folder / name).stat().st_size, build.state.files[name]) for name in names]
    metadata: Metadata = {"stand-in": run.notice(NOTICE)} if origin.stand_in else {}
    metadata |= {"source": origin.source, "commit": origin.commit or "none: a local source"}
    metadata["files"] = table(("file", "bytes", "sha256"), rows)
    before = run.store.published(SNAPSHOT)
    if before and before.key != build.key:
        try:
            changes = tensor_changes(before, build) + token_changes(before, build)
        except (UserError, FileNotFoundError):
            return metadata | {"what changed": "One of the two snapshots does not open, so it is not known."}
        tally = ", ".join(f"{kind}: {count}" for kind, count in Counter(c.change for c in changes).items())
        summary = f"Since the last published snapshot, {tally or 'no tensor and no token'}"
        metadata |= {"what changed": run.notice(summary), "changes": table(Change._fields, changes)}
    return metadata


@contextmanager
def _naming_originals(run: Run, build: Build) -> Iterator[None]:
    """Where the copy is faithful, the file to mend is the original, and another download cannot help."""
    try:
        yield
    except UserError as error:
        originals = (
            {}
            if build.touched()
            else _files(run.store, run.settings, build.manifest(SnapshotManifest).origin)
        )
        file = {str(build.folder / name): file for name, file in originals.items()}.get(error.subject)
        if file is None:
            raise
        if isinstance(file, HubFile) and isinstance(error, DamagedError):
            raise error.on_the_hub(file.remote) from None
        original = file.path if isinstance(file, LocalFile) else file.remote
        raise UserError(original, error.cause, error.remedy) from None
