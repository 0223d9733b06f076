"""corpus_audit: every transcript row with its clip, measured, heard and judged."""

from pathlib import Path

import dagster as dg

from sinhala_assets.audit.clip_list import remember_listed
from sinhala_assets.audit.decision_file import read_reviews
from sinhala_assets.audit.listening import ListenerManifest
from sinhala_assets.audit.pairing import Pairing, check_pairing
from sinhala_assets.audit.rows import audit, audit_recipe, read_decisions
from sinhala_assets.audit.summary import AuditManifest, count_reasons, enough_data_note
from sinhala_assets.audit.table import AuditTable, read_table, usable
from sinhala_assets.defs.assets.listener import current_listener
from sinhala_assets.defs.assets.segments import current_segments, skipped_training
from sinhala_assets.defs.runtime.checks import Check, checked_asset
from sinhala_assets.defs.runtime.metadata import Metadata, link, materialization, plot, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import UserError, as_time, counted, first_few
from sinhala_assets.names import AUDIT, LISTENER, SEGMENTS
from sinhala_assets.reports import audit_page
from sinhala_assets.reports.audit_page import PAGE, ROWS, write_audit
from sinhala_assets.segments.build import read_segments
from sinhala_assets.store import Build, BuildPlan, Doubt, Verdict
from sinhala_assets.text.tokens import on_a_circle, visible
from sinhala_assets.verdicts import LEFT_OUT_BY_CHOICE, NOT_CUT, Reason, Status

VERSION = "5"
_MOST_FLAGGED = 0.05


def text_matches_audio(run: Run, build: Build) -> Verdict:
    """The clips say their texts, but for a few that are dropped. It cannot tell with too little speech."""
    require_current_audit(run, build)
    rows = read_table(build.path)
    page = build.folder / PAGE
    _require_clips(rows, run.settings.corpus)
    found = check_pairing(rows, build.manifest(AuditManifest).listener)
    if found.verdict == Pairing.IN_STEP:
        return Verdict(True, found.message)
    if found.verdict == Pairing.CANNOT_TELL:
        return Verdict.cannot_tell(f"{found.message}. Listen to some in {page}")
    message = f"The texts are out of step with their clips: {found.message}"
    if run.settings.trust_pairing:
        return Verdict(False, f"{message}. Going on, since `trust_pairing` is set", doubt=Doubt.OVERRULED)
    return Verdict(False, f"{message}. Fix the rows; or if they are right, set `trust_pairing`. See {page}")


def _require_clips(rows: AuditTable, batches: list[str]) -> None:
    if usable(rows).empty and rows["misfit"].isna().all():
        first = rows.iloc[0]
        if first["cause"] == Reason.OTHER_SCRIPT:
            remedy = f"Check that {first['file']} is what is read in it"
            raise UserError(first["clip"], first["reason"], remedy)
        if first["cause"] in NOT_CUT:
            remedy = "Add more recordings, use a Whisper `listener`, or give subtitles"
            raise UserError(first["clip"], first["reason"], remedy)
        tally = _tally(count_reasons(rows, Status.DROPPED))
        cause = f"has no usable clip for any row ({tally}); line {first['line']} names {first['clip']!r}"
        remedy = "Each row needs the id or path of a clip of 0.3 to 30 s. Set `audio` to their folder"
        raise UserError(first["file"], cause, remedy)
    for batch in batches:
        own = rows[(rows["file"] == batch) | rows["file"].str.startswith(batch + "/")]
        if (own["clip"] != "").any() and (own["audio"] == "").all():
            cause = f"has no clip for any row; line {own['line'].iloc[0]} names {own['clip'].iloc[0]!r}"
            remedy = "Give `audio` one folder for each path of `corpus`, or leave this one out"
            raise UserError(batch, cause, remedy)


def audio_quality(run: Run, build: Build) -> Verdict:
    """No clip had to be dropped, and at most one in twenty is flagged."""
    require_current_audit(run, build)
    summary = build.manifest(AuditManifest).summary
    rows = read_table(build.path)
    lost = count_reasons(rows[~rows["cause"].isin(LEFT_OUT_BY_CHOICE)], Status.DROPPED)
    flagged = int((rows["status"] == Status.FLAGGED).sum())
    message = f"dropped {sum(lost.values())} ({_tally(lost)}), flagged {flagged} ({_tally(summary.flagged)})"
    if not lost and flagged <= _MOST_FLAGGED * summary.kept:
        return Verdict(True, message)
    return Verdict(False, f"{message}. See {build.folder / PAGE}")


CHECKS = [Check(text_matches_audio), Check(audio_quality, blocking=False)]


@checked_asset(CHECKS, [SEGMENTS, LISTENER], VERSION, "finetuning", "pandas", skips=skipped_training)
def corpus_audit(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """Each segment with its spoken text and measurements, and whether it is kept, flagged or dropped, with a
    page on which to hear them and decide. It needs no IndicF5 and no token."""
    store = pipeline.store
    settings = pipeline.settings
    segments = current_segments(pipeline)
    listener = current_listener(pipeline, segments)
    rows = read_segments(segments)
    listed = read_decisions(rows, store, settings)
    inputs = {SEGMENTS: segments.identity, LISTENER: listener.identity}

    def write(folder: Path) -> AuditManifest:
        ignored = audit(rows, listed, store, settings, listener)
        return write_audit(folder, rows, ignored, listener.manifest(ListenerManifest))

    build, reused = pipeline.build(
        lambda: BuildPlan(AUDIT, VERSION, audit_recipe(rows, listed, store, settings), inputs), write
    )
    remember_listed(store, listed)
    yield materialization(build, reused, _describe(pipeline, build))


def current_audit(run: Run) -> Build:
    """Returns the run's audit, unless its inputs have changed or its check has failed."""
    require_current_audit(run, run.store.read(AUDIT, run.keys().get(AUDIT)))
    return run.input(AUDIT)


def require_current_audit(run: Run, build: Build) -> None:
    """Refuses an audit whose inputs have changed since an earlier run made it."""
    run.store.verified(build)
    if run.has_made(build):
        return
    segments = current_segments(run)
    if build.plan.inputs.get(SEGMENTS) != segments.identity:
        raise UserError(build.path, f"was not made from the latest {SEGMENTS}", run.store.remedy(AUDIT))
    rows = read_segments(segments)
    listed = read_decisions(rows, run.store, run.settings)
    run.require_recipe(build, audit_recipe(rows, listed, run.store, run.settings))


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{kind}: {count}" for kind, count in counts.items()) or "none"


def _describe(run: Run, build: Build) -> Metadata:
    manifest = build.manifest(AuditManifest)
    summary = manifest.summary
    rows = read_table(build.path)
    speakers = counted(len(summary.speakers), "speaker")
    listener = manifest.listener
    if listener.error_rate is not None:
        run.notice(f"The listener ({listener.features}) mishears {listener.error_rate:.1%} of the phonemes")
    kept = f"{summary.kept} of {summary.rows} rows are kept: {as_time(summary.hours)}, {speakers}"
    run.result(f"{kept}. {enough_data_note(summary.hours)}")
    run.result(f"Audit: {build.folder / PAGE}")
    run.result(f"To hear and decide, run `{run.store.command('ui')}` and open {run.settings.page('review')}")
    metadata: Metadata = {"review": link(run, "review"), "audit": link(run, "audit", build=build.key)}
    if manifest.ignored:
        metadata["warning"] = run.notice(f"Ignored in your decisions: {first_few(manifest.ignored)}")
    reviews = sum(bool(review.decision) for review in read_reviews(run.store))
    if reviews:
        obeyed = int((rows["decision"] != "").sum())
        fact = f"{run.store.decisions} has {counted(reviews, 'decision')}, on {obeyed} of these rows"
        metadata["decisions"] = run.notice(fact)
    worst = [(visible(str(row.id), 999, 18), row.reason) for row in audit_page.worst(rows).itertuples()]
    return metadata | {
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
        "the worst clips": table(("id", "reason"), worst),
    }
