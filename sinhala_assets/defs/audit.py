"""corpus_audit: every transcript row with its clip, measured and judged. It needs no weights."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg

from sinhala_assets.corpus import measure
from sinhala_assets.corpus.audit import BY_CHOICE, Summary, audit, is_enough, summarise, usable
from sinhala_assets.corpus.clips import match_clips
from sinhala_assets.corpus.decisions import read_decisions
from sinhala_assets.corpus.pairing import check_pairing
from sinhala_assets.corpus.parse import parsed_corpus
from sinhala_assets.corpus.utterance import Utterance, as_table, read_table, write_table
from sinhala_assets.defs.checks import Check, check_specs, run_checks
from sinhala_assets.defs.metadata import DATA_VERSION_TAG, Metadata, materialization, plot, table
from sinhala_assets.defs.run import Events, Run, steps_of
from sinhala_assets.defs.sources import corpus_recipe, observe_corpus, observe_recordings, recording_folders
from sinhala_assets.errors import UserError, some
from sinhala_assets.files import log, sha256_json, stamp, write_text
from sinhala_assets.names import AUDIT, CHECKPOINT, CORPUS, DATASET, EVALUATION, FINETUNED, RECORDINGS, VOICE
from sinhala_assets.reports import audit as reports
from sinhala_assets.reports.sheets import write_csv
from sinhala_assets.settings import Settings
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import Store
from sinhala_assets.store.records import Contents, Plan, Verdict
from sinhala_assets.text.lexicon import Lexicon, read_lexicon
from sinhala_assets.text.tokens import on_a_circle, visible

VERSION = "1"
PAGE, ROWS = "audit.html", "rows.csv"
_MOST_FLAGGED = 0.05
_UNSURE = "cannot tell"


@dataclass(frozen=True)
class AuditManifest(Contents):
    summary: Summary
    unheeded: list[str]


def text_matches_audio(run: Run, build: Build) -> Verdict:
    """Some rows have a usable clip, and the clips' lengths follow their own texts and no others."""
    require_current(run, build)
    rows, page = read_table(build.path), build.folder / PAGE
    if usable(rows).empty:
        first, tally = rows.iloc[0], _tally(build.manifest(AuditManifest).summary.dropped)
        cause = f"has no usable clip for any row ({tally}); line {first['line']} names {first['clip']!r}"
        remedy = (
            "Each row needs the id or path of a clip of 0.3 to 30 s. Set `audio` to the folder of the clips"
        )
        raise UserError(first["file"], cause, remedy)
    found = check_pairing(rows)
    if found.verdict == "in step":
        return Verdict(True, found.message)
    if found.verdict == "cannot tell":
        return Verdict(False, f"{_UNSURE}: {found.message}. Listen to some in {page}", {"not_checked": True})
    message = f"The texts are out of step with their clips: {found.message}"
    if run.settings.trust_pairing:
        return Verdict(False, f"{message}. Going on, since `trust_pairing` is set", {"not_checked": True})
    return Verdict(False, f"{message}. Mend the rows; or if they are right, set `trust_pairing`. See {page}")


def audio_quality(run: Run, build: Build) -> Verdict:
    """No clip had to be dropped, and at most one in twenty is flagged."""
    require_current(run, build)
    summary, rows = build.manifest(AuditManifest).summary, read_table(build.path)
    lost = {kind: count for kind, count in summary.dropped.items() if kind not in BY_CHOICE}
    flagged = int((rows["status"] == "flagged").sum())
    message = f"dropped {sum(lost.values())} ({_tally(lost)}), flagged {flagged} ({_tally(summary.flagged)})"
    if not lost and flagged <= _MOST_FLAGGED * summary.kept:
        return Verdict(True, message)
    return Verdict(False, f"{message}. See {build.folder / PAGE}")


CHECKS = [Check(text_matches_audio), Check(audio_quality, blocking=False)]


@dg.multi_asset(
    specs=[
        dg.AssetSpec(AUDIT, deps=[CORPUS, RECORDINGS], kinds={"pandas"}, code_version=VERSION, skippable=True)
    ],
    check_specs=check_specs(AUDIT, CHECKS),
    group_name="finetuning",
    can_subset=True,
)
def corpus_audit(context: dg.AssetExecutionContext, pipeline: dg.ResourceParam[Run]) -> Events:
    """Each transcript row with its clip, speaker, spoken text and measurements, and whether it is kept,
    flagged or dropped, with a page on which to hear the worst. It needs no weights and no token."""
    with pipeline.working(context):
        if skips_training(context, pipeline):
            return
        if context.selected_asset_keys:
            yield from (sources := _observe_sources(pipeline))
            build, reused = _build(pipeline)
            yield materialization(build, reused, _describe(pipeline, build), *sources)
        yield from run_checks(context, pipeline, AUDIT, CHECKS)


def skips_training(context: dg.AssetExecutionContext, run: Run) -> bool:
    """A run that converts too, as "Materialize all" does, trains only if `audio` is set."""
    if run.settings.audio or CHECKPOINT not in steps_of(context):
        return False
    log.info("Skipped %s and all that is made from it, since `audio` is not set", context.op_def.name)
    for step in (DATASET, FINETUNED, EVALUATION, VOICE):
        run.finish(context, step)
    return True


def bring_up_to_date(context: dg.AssetExecutionContext, run: Run) -> Events:
    """For a step whose run has no audit in it. It fails that step where the audit's check blocks."""
    shown = run.store.latest().builds.get(AUDIT)
    build, reused = _build(run)
    verdict = build.state.verdicts.get(text_matches_audio.__name__)
    if reused and build.key == shown and verdict and (verdict.passed or verdict.message.startswith(_UNSURE)):
        return
    yield from (sources := _observe_sources(run))
    made = materialization(build, reused, _describe(run, build), *sources)
    # The tags that Dagster gives to a step's own assets, by which it tells when they are stale.
    tags = {**(made.tags or {}), DATA_VERSION_TAG: build.identity, "dagster/code_version": VERSION}
    tags |= {f"dagster/input_event_pointer/{source}": "NULL" for source in (CORPUS, RECORDINGS)}
    yield dg.AssetMaterialization(AUDIT, metadata=made.metadata, tags=tags)
    yield from run_checks(context, run, AUDIT, CHECKS)


def passed_audit(run: Run) -> Build:
    """As `Run.input`, but a check that cannot tell, or is overruled, holds nothing back."""
    build = run.store.whole(run.store.open(AUDIT, run.keys().get(AUDIT)))
    verdict = build.state.verdicts.get(text_matches_audio.__name__)
    if not verdict or not (verdict.passed or "not_checked" in verdict.data):
        raise UserError(build.path, f"{AUDIT} has not passed its checks", run.store.remedy(AUDIT))
    return build


def _observe_sources(run: Run) -> list[dg.AssetObservation]:
    return [observe_recordings(run.store, run.settings), observe_corpus(run.store, run.settings)]


def _build(run: Run) -> tuple[Build, bool]:
    store, settings = run.store, run.settings
    settings.require_paths(("lexicon", "clip_list"))
    matched = cache(lambda: _matched(store, settings))
    build, reused = run.build(
        lambda: Plan(AUDIT, VERSION, _recipe(store, settings, matched()), {}),
        lambda folder: _write(folder, store, settings, matched()),
    )
    with store.lock():
        store.prune(AUDIT, settings.keep_builds)
    return build, reused


def _matched(store: Store, settings: Settings) -> list[Utterance]:
    folders = recording_folders(store, settings)
    return match_clips(store, parsed_corpus(store, settings), folders, settings.clip_column)


def _recipe(store: Store, settings: Settings, rows: list[Utterance]) -> dict[str, Any]:
    # Stamps and not hashes: there may be hours of audio.
    clips = [(row.id, row.speaker, row.clip, row.audio and stamp(Path(row.audio))) for row in rows]
    lists = {"lexicon": settings.lexicon, "clip_list": settings.clip_list}
    return {
        **corpus_recipe(store, settings),
        "clips": sha256_json(clips),
        "speaker": sorted(settings.speaker),
        **{name: path and store.digest(Path(path)) for name, path in lists.items()},
        "measurements": measure.VERSION,
    }


def require_current(run: Run, build: Build) -> None:
    run.store.whole(build)
    # This run's own audit was compared with its inputs a moment ago.
    if run.store.runs.read(run.id).builds.get(AUDIT) != build.key:
        now = _recipe(run.store, run.settings, _matched(run.store, run.settings))
        if changed := [key for key in now | build.plan.recipe if now.get(key) != build.plan.recipe.get(key)]:
            cause = f"the {' and '.join(changed)} changed after it was made"
            raise UserError(build.path, cause, run.store.remedy(AUDIT))


def _write(folder: Path, store: Store, settings: Settings, rows: list[Utterance]) -> AuditManifest:
    lexicon = read_lexicon(Path(settings.lexicon)) if settings.lexicon else Lexicon({})
    decisions = read_decisions(Path(settings.clip_list)) if settings.clip_list else {}
    unheeded = audit(rows, settings.speaker, lexicon, decisions, store.state / "corpus/measurements.parquet")
    utterances = as_table(rows)
    summary, columns = (
        summarise(utterances),
        ["file", "line", "id", "clip", "speaker", "status", "reason", "text"],
    )
    files = {
        "utterances.parquet": write_table(folder / "utterances.parquet", utterances),
        ROWS: write_csv(folder / ROWS, columns, utterances[columns].itertuples(index=False)),
        PAGE: write_text(folder / PAGE, reports.page(utterances, summary, check_pairing(utterances))),
    }
    return AuditManifest("utterances.parquet", files, summary, unheeded)


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{kind}: {count}" for kind, count in counts.items()) or "none"


def _describe(run: Run, build: Build) -> Metadata:
    manifest, rows = build.manifest(AuditManifest), read_table(build.path)
    summary = manifest.summary
    speakers = f"{len(summary.speakers)} speaker{'' if len(summary.speakers) == 1 else 's'}"
    run.notice(f"{summary.kept} of {summary.rows} rows are kept: {summary.hours:.3g} hours, {speakers}")
    folders = ", ".join(map(str, recording_folders(run.store, run.settings)))
    run.notice(f"The clips are from {folders}")
    run.notice(is_enough(summary.hours))
    run.notice(f"Audit: {build.folder / PAGE}")
    metadata: Metadata = {}
    if manifest.unheeded:
        metadata["warning"] = run.notice(f"Not heeded in {run.settings.clip_list}: {some(manifest.unheeded)}")
    files = parsed_corpus(run.store, run.settings).files
    if skipped := [f"{Path(file.file).name} line {line}" for file in files for line in file.skipped]:
        metadata["lines left out"] = run.notice(f"Left out, as titles or for want of a text: {some(skipped)}")
    metadata |= {
        "page": build.folder / PAGE,
        "rows": summary.rows,
        "kept": summary.kept,
        "hours": round(summary.hours, 4),
        "enough?": is_enough(summary.hours),
        "hours by speaker": table(
            ("speaker", "hours"), ((s, round(h, 3)) for s, h in summary.speakers.items())
        ),
        "dropped": table(("reason", "rows"), summary.dropped.items()),
        "flagged": table(("reason", "rows"), summary.flagged.items()),
        "absent letters": " ".join(map(on_a_circle, summary.absent)) or "none",
        "rare letters": " ".join(map(on_a_circle, summary.rare)) or "none",
        "durations": plot(run.store, build, lambda: reports.durations(rows)),
        "all rows": build.folder / ROWS,
    }
    worst = reports.worst(rows).itertuples(index=False)
    return metadata | {
        "the worst clips": table(("id", "reason"), ((visible(str(r.id), 999, 18), r.reason) for r in worst))
    }
