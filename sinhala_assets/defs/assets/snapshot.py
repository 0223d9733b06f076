"""indicf5_snapshot: a verified copy of the upstream weights and base vocab."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
from pydantic import Field

from sinhala_assets.convert.plan import PREFIX, sort_tensors
from sinhala_assets.defs.assets.sources import observe_upstream
from sinhala_assets.defs.runtime.checks import Check, checked_asset, require_equal, well_formed
from sinhala_assets.defs.runtime.internals import version_of
from sinhala_assets.defs.runtime.metadata import Metadata, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, is_finetune
from sinhala_assets.defs.runtime.upstream_status import UPSTREAM_TAG
from sinhala_assets.errors import DamagedError, UnreachableError, UserError
from sinhala_assets.files import has_digest, log
from sinhala_assets.hub.upstream import (
    BASE_VOCAB,
    find_origin,
    offline_origin,
    published_origin,
    snapshot_files,
    write_snapshot,
)
from sinhala_assets.model.architecture import load_architecture
from sinhala_assets.names import SNAPSHOT, STAND_IN_NOTICE, TO_CHECKPOINT, UPSTREAM
from sinhala_assets.reports.changes import Change, tensor_changes, token_changes
from sinhala_assets.settings import Settings
from sinhala_assets.store import (
    Build,
    BuildPlan,
    HubFile,
    LocalFile,
    Origin,
    SnapshotManifest,
    Store,
    Verdict,
)
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.train.finetune import finetune_named
from sinhala_assets.weights.formats import open_weights
from sinhala_assets.weights.header import Layout
from sinhala_assets.weights.source import is_float

VERSION = "1"


class SnapshotConfig(dg.Config):
    commit: str = Field(default="", description="Build from this Hub commit, for this run only.")


def checksum(run: Run, build: Build) -> Verdict:
    """Each file on disk has the hash that upstream gave for it."""
    digests = build.plan.recipe["files"]
    touched = build.touched()
    for name, digest in digests.items():
        # An untouched file was hashed in this step, as it was written or before the checks.
        path = build.folder / name
        if name in touched or not (build.state.files[name] == digest or has_digest(path, digest)):
            raise UserError(build.folder / name, "is not what upstream gave", run.store.remedy(SNAPSHOT))
    return Verdict(True, f"{len(digests)} files have upstream's hashes")


def header_well_formed(run: Run, build: Build) -> Verdict:
    """The weight files open, and their headers account for every byte."""
    with _blaming_originals(run, build):
        return Verdict(True, well_formed(build.path))


def reference_layout(run: Run, build: Build) -> Verdict:
    """The tensors are those of the configured architecture."""
    architecture = load_architecture(run.settings.architecture)
    with _blaming_originals(run, build):
        weights = open_weights(build.path)
        kept, dropped = sort_tensors(weights)
        if BASE_VOCAB not in build.state.files:
            cause = "has no base vocab beside it (checkpoints/vocab.txt or vocab.txt)"
            raise UserError(build.path, cause, "Set `base_vocab` to the vocab that it was trained on")
        tokens = len(read_vocab(build.folder / BASE_VOCAB).tokens)
        # The checkpoint's check asks f5-tts itself.
        shapes = architecture.shapes(tokens)
        reference: Layout = {PREFIX + name: ("F32", shape) for name, shape in shapes.items()}
        # Any float type will do, since it is widened to F32.
        layout = {
            name: ("F32" if is_float(weights.dtype(stored)) else weights.dtype(stored), weights.shape(stored))
            for name, stored in kept.items()
        }
        what = f"the architecture {architecture.name} with a base vocab of {tokens} tokens"
        require_equal(build.path, layout, reference, what, "Check `architecture` and `base_vocab`")
    return Verdict(True, f"{len(kept)} tensors fit {what}; {len(dropped)} others will be dropped")


def _skipped(context: dg.AssetExecutionContext, run: Run, config: SnapshotConfig) -> list[str]:
    """A fine-tune audits first, so that bad recordings cost no download."""
    failures = context.instance.get_records_for_run(run.id, of_type=dg.DagsterEventType.STEP_FAILURE)
    return list(TO_CHECKPOINT) if is_finetune(context) and failures.records else []


CHECKS = [Check(checksum), Check(header_well_formed), Check(reference_layout)]


@checked_asset(CHECKS, [UPSTREAM], VERSION, "upstream", "huggingface", skips=_skipped)
def indicf5_snapshot(context: dg.AssetExecutionContext, pipeline: Pipeline, config: SnapshotConfig) -> Events:
    """The upstream weights and their vocab, from the Hub at one commit or from a local path, copied into
    the data folder and verified by hash."""
    store = pipeline.store
    settings = pipeline.settings
    notes = {}
    commit = config.commit
    if is_finetune(context) and not commit:
        # A fine-tune goes on with the weights that are here, and not with newer ones.
        published = published_origin(store, settings)
        begun = finetune_named(store, settings.name).record()
        if published:
            commit = published.commit or ""
        elif begun and begun.source == settings.source and not settings.revision:
            commit = begun.revision or ""
    try:
        origin = find_origin(store, settings, commit)
    except UnreachableError as error:
        if commit:
            raise
        origin, offline = offline_origin(store, settings, error)
        log.warning(offline)
        notes["offline"] = offline
    upstream = observe_upstream(origin, settings)
    context.instance.add_run_tags(pipeline.id, {UPSTREAM_TAG: version_of(upstream)})
    # A pinned or an offline run has not seen upstream as it is now.
    if settings.source_is_local or not (commit or notes):
        yield upstream
    build, reused = pipeline.build(
        lambda: BuildPlan(SNAPSHOT, VERSION, recipe(store, settings, origin), {}),
        lambda folder: write_snapshot(folder, store, settings, origin),
    )
    yield materialization(build, reused, notes | _describe(pipeline, build, origin), upstream)


def recipe(store: Store, settings: Settings, origin: Origin) -> dict[str, Any]:
    """Returns what the build depends on."""
    return {
        "source": origin.source,
        "files": {name: file.digest for name, file in snapshot_files(store, settings, origin).items()},
        "stand_in": origin.stand_in,
        "architecture": load_architecture(settings.architecture).flags,
    }


def _describe(run: Run, build: Build, origin: Origin) -> Metadata:
    names = build.plan.recipe["files"]
    rows = [(name, (build.folder / name).stat().st_size, build.state.files[name]) for name in names]
    metadata: Metadata = {"stand-in": run.notice(STAND_IN_NOTICE)} if origin.stand_in else {}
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
def _blaming_originals(run: Run, build: Build) -> Iterator[None]:
    """Names the original file in an error about its faithful copy, since that is the file to fix."""
    try:
        yield
    except UserError as error:
        if build.touched():
            raise
        originals = snapshot_files(run.store, run.settings, build.manifest(SnapshotManifest).origin)
        file = {str(build.folder / name): file for name, file in originals.items()}.get(error.subject)
        if file is None:
            raise
        if isinstance(file, HubFile) and isinstance(error, DamagedError):
            raise error.on_the_hub(file.remote) from None
        original = file.path if isinstance(file, LocalFile) else file.remote
        raise UserError(original, error.cause, error.remedy) from None
