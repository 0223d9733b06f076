"""corpus_audit: every transcript row with its clip, measured, heard and judged."""

from pathlib import Path

import dagster as dg

from sinhala_assets.corpus.audit import (
    BY_CHOICE,
    AuditManifest,
    audit,
    audit_recipe,
    check_pairing,
    enough_data_note,
    has_passed,
    read_rows,
    remember_decided,
    usable,
)
from sinhala_assets.corpus.clips import all_audio_folders, unnamed_recordings
from sinhala_assets.corpus.decision_file import read_reviews
from sinhala_assets.corpus.listening import ListenerManifest
from sinhala_assets.corpus.long_recordings import OTHER_SCRIPT, TOO_LITTLE_TO_CUT
from sinhala_assets.corpus.pairing import Pairing
from sinhala_assets.corpus.parse import parsed_corpus
from sinhala_assets.corpus.utterance import kind_of, read_table
from sinhala_assets.defs.assets.listener import current_listener, observe_audit_sources, skipped_training
from sinhala_assets.defs.assets.sources import with_recordings
from sinhala_assets.defs.runtime.checks import Check, checked_asset, run_checks
from sinhala_assets.defs.runtime.internals import materialization_by_another_step
from sinhala_assets.defs.runtime.metadata import Metadata, link, materialization, plot, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import UserError, as_time, counted, short_names, some
from sinhala_assets.names import AUDIT, CORPUS, LISTENER, RECORDINGS
from sinhala_assets.reports import audit_page
from sinhala_assets.reports.audit_page import PAGE, ROWS, write_audit
from sinhala_assets.store import Build, BuildPlan, Doubt, Verdict
from sinhala_assets.text.tokens import on_a_circle, visible

VERSION = "5"
_MOST_FLAGGED = 0.05


def text_matches_audio(run: Run, build: Build) -> Verdict:
    """The clips say their texts, but for a few that are dropped. With too little speech, lengths must fit."""
    require_current(run, build)
    rows, page = read_table(build.path), build.folder / PAGE
    if usable(rows).empty and rows["misfit"].isna().all():
        first, tally = rows.iloc[0], _tally(build.manifest(AuditManifest).summary.dropped)
        if kind_of(first["reason"]) == TOO_LITTLE_TO_CUT:
            raise UserError(
                first["clip"],
                first["reason"],
                "Add more recordings, use a Whisper `listener`, or give subtitles",
            )
        if kind_of(first["reason"]) == OTHER_SCRIPT:
            raise UserError(
                first["clip"], first["reason"], f"Check that {first['file']} is what is read in it"
            )
        cause = f"has no usable clip for any row ({tally}); line {first['line']} names {first['clip']!r}"
        remedy = (
            "Each row needs the id or path of a clip of 0.3 to 30 s. Set `audio` to the folder of the clips"
        )
        raise UserError(first["file"], cause, remedy)
    for batch in run.settings.corpus:
        own = rows[(rows["file"] == batch) | rows["file"].str.startswith(batch + "/")]
        if (own["clip"] != "").any() and (own["audio"] == "").all():
            cause = f"has no clip for any row; line {own['line'].iloc[0]} names {own['clip'].iloc[0]!r}"
            raise UserError(
                batch, cause, "Give `audio` one folder for each path of `corpus`, or leave this one out"
            )
    found = check_pairing(rows, build.manifest(AuditManifest).listener)
    if found.verdict == Pairing.IN_STEP:
        return Verdict(True, found.message)
    if found.verdict == Pairing.CANNOT_TELL:
        return Verdict(
            False, f"cannot tell: {found.message}. Listen to some in {page}", doubt=Doubt.CANNOT_TELL
        )
    message = f"The texts are out of step with their clips: {found.message}"
    if run.settings.trust_pairing:
        return Verdict(False, f"{message}. Going on, since `trust_pairing` is set", doubt=Doubt.OVERRULED)
    return Verdict(False, f"{message}. Fix the rows; or if they are right, set `trust_pairing`. See {page}")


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


@checked_asset(
    CHECKS, [CORPUS, RECORDINGS, LISTENER], VERSION, "finetuning", "pandas", skips=skipped_training
)
def corpus_audit(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """Each transcript row with its clip, speaker, spoken text and measurements, and whether it is kept,
    flagged or dropped, with a page on which to hear them and decide. It needs no IndicF5 and no token."""
    listener = yield from current_listener(context, pipeline)
    yield from (sources := observe_audit_sources(pipeline))
    build, reused = _build(pipeline, listener)
    yield materialization(build, reused, _describe(pipeline, build), *sources)


def bring_up_to_date(context: dg.AssetExecutionContext, run: Run) -> Events:
    """Audits again, for a step whose run has no audit in it. Fails that step if the audit's check blocks."""
    shown = run.store.latest().builds.get(AUDIT)
    build, reused = _build(run, (yield from current_listener(context, run)))
    verdict = build.state.verdicts.get(text_matches_audio.__name__)
    if reused and build.key == shown and verdict and (verdict.passed or verdict.doubt == Doubt.CANNOT_TELL):
        return
    yield from (sources := observe_audit_sources(run))
    yield materialization_by_another_step(
        materialization(build, reused, _describe(run, build), *sources), VERSION
    )
    yield from run_checks(context, run, AUDIT, CHECKS)


def passed_audit(run: Run) -> Build:
    """Returns the run's audit, unless its check has failed or has not run."""
    build = run.store.read(AUDIT, run.keys().get(AUDIT))
    if not has_passed(build):
        raise UserError(build.path, f"{AUDIT} has not passed its checks", run.store.remedy(AUDIT))
    return build


def _build(run: Run, listener: Build) -> tuple[Build, bool]:
    store, settings = run.store, with_recordings(run.store, run.settings)
    rows, decided = read_rows(store, settings)
    built = run.build(
        lambda: BuildPlan(
            AUDIT, VERSION, audit_recipe(rows, decided, store, settings), {LISTENER: listener.identity}
        ),
        lambda folder: write_audit(
            folder, rows, audit(rows, decided, store, settings, listener), listener.manifest(ListenerManifest)
        ),
    )
    if decided:
        remember_decided(store, decided)
    return built


def require_current(run: Run, build: Build, asset: str = AUDIT) -> None:
    """Refuses an audit whose inputs have changed. The remedy is to build `asset` again."""
    run.store.verified(build)
    # This run's own audit was compared with its inputs a moment ago.
    if run.store.runs.read(run.id).builds.get(AUDIT) != build.key:
        settings = with_recordings(run.store, run.settings)
        now = audit_recipe(*read_rows(run.store, settings), run.store, settings)
        if changed := [key for key in now | build.plan.recipe if now.get(key) != build.plan.recipe.get(key)]:
            cause = f"the {' and '.join(changed)} changed after it was made"
            raise UserError(build.path, cause, run.store.remedy(asset))


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{kind}: {count}" for kind, count in counts.items()) or "none"


def _describe(run: Run, build: Build) -> Metadata:
    manifest, rows = build.manifest(AuditManifest), read_table(build.path)
    summary = manifest.summary
    speakers = counted(len(summary.speakers), "speaker")
    run.notice(f"{summary.kept} of {summary.rows} rows are kept: {as_time(summary.hours)}, {speakers}")
    folders = all_audio_folders(with_recordings(run.store, run.settings))
    run.notice(f"The clips are from {', '.join(map(str, folders))}")
    if (rate := manifest.listener.error_rate) is not None:
        run.notice(f"The listener ({manifest.listener.features}) mishears {rate:.1%} of the sounds")
    run.notice(enough_data_note(summary.hours))
    run.notice(f"Audit: {build.folder / PAGE}")
    run.notice(f"To hear and decide, run `{run.store.command('ui')}` and open {run.settings.page('review')}")
    metadata: Metadata = {"review": link(run, "review"), "audit": link(run, "audit", build=build.key)}
    if manifest.unheeded:
        metadata["warning"] = run.notice(f"Ignored in your decisions: {some(manifest.unheeded)}")
    if reviews := sum(bool(review.decision) for review in read_reviews(run.store)):
        obeyed = int((rows["decision"] != "").sum())
        metadata["decisions"] = run.notice(
            f"{run.store.decisions} has {counted(reviews, 'decision')}, on {obeyed} of these rows"
        )
    if unnamed := [*short_names(unnamed_recordings(folders, rows["clip"])).values()]:
        metadata["recordings with no row"] = run.notice(
            f"Recordings that no row names: {len(unnamed)} ({some(unnamed)})"
        )
    files = parsed_corpus(run.store, run.settings).files
    names = short_names(file.file for file in files)
    if skipped := [f"{names[file.file]} line {line}" for file in files for line in file.skipped]:
        metadata["lines left out"] = run.notice(f"Left out, as titles or for want of a text: {some(skipped)}")
    if len(gaps := audit_page.left_out(rows)):
        listed = [f"{Path(str(row.clip)).name} {row.reason}" for row in gaps.itertuples()]
        metadata["left out of long recordings"] = run.notice(f"Left out: {some(listed)}")
    metadata |= {
        "page": build.folder / PAGE,
        "rows": summary.rows,
        "kept": summary.kept,
        "speech": as_time(summary.hours),
        "hours": round(summary.hours, 4),
        "enough?": enough_data_note(summary.hours),
        "speakers": table(("speaker", "speech"), ((s, as_time(h)) for s, h in summary.speakers.items())),
        "dropped": table(("reason", "rows"), summary.dropped.items()),
        "flagged": table(("reason", "rows"), summary.flagged.items()),
        "absent letters": " ".join(map(on_a_circle, summary.absent)) or "none",
        "rare letters": " ".join(map(on_a_circle, summary.rare)) or "none",
        "durations": plot(run.store, build, lambda: audit_page.durations(rows)),
        "all rows": build.folder / ROWS,
    }
    worst = audit_page.worst(rows).itertuples(index=False)
    return metadata | {
        "the worst clips": table(("id", "reason"), ((visible(str(r.id), 999, 18), r.reason) for r in worst))
    }
