"""corpus_segments: each transcript row's clip, and the sentences that are cut from long recordings."""

from pathlib import Path

import dagster as dg

from sinhala_assets.defs.assets.sources import observe_corpus, observe_recordings, with_recordings
from sinhala_assets.defs.runtime.checks import Check, checked_asset
from sinhala_assets.defs.runtime.metadata import Metadata, link, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, steps_of
from sinhala_assets.errors import as_time, first_few, short_names
from sinhala_assets.files import log, write_text
from sinhala_assets.names import CORPUS, RECORDINGS, REPORT, SEGMENTS, TRAINING
from sinhala_assets.reports.pages import render
from sinhala_assets.segments.build import (
    SEGMENTS_FILE,
    SegmentsManifest,
    Sources,
    read_segments,
    summarise_scripts,
    write_segments,
)
from sinhala_assets.segments.copies import delete_other_copies
from sinhala_assets.segments.lookup import Lookup, all_audio_folders, unnamed_recordings
from sinhala_assets.store import Build, BuildPlan, Verdict
from sinhala_assets.verdicts import SCRIPT_GAPS

VERSION = "1"
_MOST_LEFT_OUT = 0.2
PAGE = "segments.html"


def follows_its_script(run: Run, build: Build) -> Verdict:
    """Each long recording was cut, and at most a fifth of its speech or of its script is left out."""
    require_current_segments(run, build)
    scripts = build.manifest(SegmentsManifest).scripts
    faults = []
    for one in scripts:
        name = Path(one.recording).name
        if one.fault:
            faults.append(f"{name} was not cut ({one.fault})")
        elif one.unread > _MOST_LEFT_OUT * (one.unread + one.sentences):
            faults.append(f"{one.unread} sentences of its script were not found in {name}")
        elif one.unscripted_seconds > _MOST_LEFT_OUT * (one.unscripted_seconds + one.seconds):
            faults.append(f"{one.unscripted_seconds:.0f} s of {name} are not in its script")
    if faults:
        return Verdict(False, f"{first_few(faults)}. See {build.folder / PAGE}")
    if not scripts:
        return Verdict(True, "there is no long recording with a script")
    return Verdict(True, f"{sum(one.sentences for one in scripts)} sentences were cut")


def skipped_training(context: dg.AssetExecutionContext, run: Run) -> list[str]:
    """Names the assets to skip: a run of everything, as "Materialize all" is, trains only with `audio`."""
    if run.settings.has_audio or REPORT not in steps_of(context):
        return []
    log.info("Skipped %s and all that is made from it, since `audio` is not set", context.op_def.name)
    return list(TRAINING[TRAINING.index(context.op_def.name) :])


CHECKS = [Check(follows_its_script, blocking=False)]


@checked_asset(CHECKS, [CORPUS, RECORDINGS], VERSION, "finetuning", "audio", skips=skipped_training)
def corpus_segments(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """Each transcript row with its clip and speaker. A long recording is cut into the sentences of its
    script, by two small recognisers that learn from it. Your decisions on clips never cut it again."""
    store = pipeline.store
    observed = [observe_recordings(store, pipeline.settings), observe_corpus(store, pipeline.settings)]
    yield from observed
    sources = Sources(store, with_recordings(store, pipeline.settings))
    delete_other_copies(store, sources.lookup.rows)
    plan = BuildPlan(SEGMENTS, VERSION, sources.recipe, {})
    build, reused = pipeline.build(lambda: plan, lambda folder: _write(folder, sources))
    yield materialization(build, reused, _describe(pipeline, build, sources.lookup), *observed)


def require_current_segments(run: Run, build: Build) -> None:
    """Refuses segments whose transcripts or audio have changed since an earlier run made them."""
    if not run.has_made(build):
        run.require_recipe(build, Sources(run.store, with_recordings(run.store, run.settings)).recipe)


def current_segments(run: Run) -> Build:
    """Returns the run's segments, for an asset that is made from them."""
    build = run.input(SEGMENTS)
    require_current_segments(run, build)
    return build


def _describe(run: Run, build: Build, lookup: Lookup) -> Metadata:
    manifest = build.manifest(SegmentsManifest)
    rows = read_segments(build)
    folders = all_audio_folders(with_recordings(run.store, run.settings))
    run.notice(f"The clips are from {', '.join(map(str, folders))}")
    metadata: Metadata = {"segments": link(run, "segments", build=build.key)}
    unnamed = [*short_names(unnamed_recordings(folders, (row.clip for row in rows))).values()]
    if unnamed:
        fact = f"Recordings that no row names: {len(unnamed)} ({first_few(unnamed)})"
        metadata["recordings with no row"] = run.notice(fact)
    names = short_names(lookup.files)
    skipped = [f"{names[name]} line {line}" for name, file in lookup.files.items() for line in file.skipped]
    if skipped:
        metadata["lines left out"] = run.notice(f"Left out, as titles or with no text: {first_few(skipped)}")
    gaps = [f"{Path(row.clip).name} {row.reason}" for row in rows if row.cause in SCRIPT_GAPS]
    if gaps:
        metadata["left out of long recordings"] = run.notice(f"Left out: {first_few(gaps)}")
    cut = [(names[one.script], one.sentences, as_time(one.seconds / 3600)) for one in manifest.scripts]
    return metadata | {
        "page": build.folder / PAGE,
        "rows": manifest.rows,
        "rows with a clip": manifest.with_clip,
        "long recordings": table(("script", "sentences", "speech"), cut),
    }


def _write(folder: Path, sources: Sources) -> SegmentsManifest:
    rows = sources.segments()
    files = {SEGMENTS_FILE: write_segments(folder / SEGMENTS_FILE, rows)}
    scripts = summarise_scripts(rows, sources.lookup.scripts)
    with_clip = sum(bool(row.audio) for row in rows)
    manifest = SegmentsManifest(SEGMENTS_FILE, files, len(rows), with_clip, scripts)
    page = render(PAGE, manifest=manifest, rows=rows, files=short_names(sources.lookup.files))
    files[PAGE] = write_text(folder / PAGE, page)
    return manifest
