"""sinhala_listener: a speech recogniser that is learnt from the recordings that it will judge."""

from collections.abc import Collection, Generator
from dataclasses import astuple
from typing import Any

import dagster as dg

from sinhala_assets.corpus.audit import measure_rows, read_rows
from sinhala_assets.corpus.clip_list import is_left_out
from sinhala_assets.corpus.lessons import FEWEST_SECONDS, Lesson, is_enough, plan_lessons, still_serve
from sinhala_assets.corpus.listening import ListenerManifest, Skill, read_lessons, write_listener
from sinhala_assets.defs.assets.sources import observe_corpus, observe_recordings, with_recordings
from sinhala_assets.defs.runtime.checks import Check, checked_asset, run_checks
from sinhala_assets.defs.runtime.internals import materialization_by_another_step
from sinhala_assets.defs.runtime.metadata import Metadata, materialization
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, steps_of
from sinhala_assets.files import log, sha256_json
from sinhala_assets.hub.encoder import find_encoder
from sinhala_assets.names import (
    AUDIT,
    CHECKPOINT,
    CORPUS,
    DATASET,
    EVALUATION,
    FINETUNED,
    LISTENER,
    RECORDINGS,
    VOICE,
)
from sinhala_assets.store import Build, BuildPlan, Doubt, Store, Verdict

VERSION = "4"


def learnt_the_speech(run: Run, build: Build) -> Verdict:
    """It hears the sounds of clips that it never saw well enough to tell one wrong word."""
    found = build.manifest(ListenerManifest)
    by_length = "The audit goes by the clips' lengths, which cannot show a wrong word"
    if found.skill == Skill.TOO_LITTLE_SPEECH:
        needs = f"needs {FEWEST_SECONDS // 60} minutes of speech in ten sentences or more"
        message = f"cannot tell: the listener {needs}, and there are {found.seconds / 60:.1f}. {by_length}"
        return Verdict(False, message, doubt=Doubt.CANNOT_TELL)
    figure = f"{found.error_rate:.1%} of the sounds are misheard in clips that it never saw"
    if found.skill == Skill.TOO_MANY_ERRORS:
        return Verdict(False, f"{figure}. {by_length}. More speech of each speaker would help")
    if found.skill == Skill.TEXTS_UNRELATED:
        return Verdict(
            False, f"{figure}, as if they had other texts. Check that the transcripts are of these clips"
        )
    return Verdict(True, f"{figure}, with {found.features}")


CHECKS = [Check(learnt_the_speech, blocking=False)]


def skipped_training(context: dg.AssetExecutionContext, run: Run) -> list[str]:
    """A run that also converts, as "Materialize all" does, skips training unless `audio` is set."""
    if run.settings.has_audio or CHECKPOINT not in steps_of(context):
        return []
    log.info("Skipped %s and all that is made from it, since `audio` is not set", context.op_def.name)
    return [context.op_def.name, AUDIT, DATASET, FINETUNED, EVALUATION, VOICE]


def observe_audit_sources(run: Run) -> list[dg.AssetObservation]:
    return [observe_recordings(run.store, run.settings), observe_corpus(run.store, run.settings)]


@checked_asset(CHECKS, [CORPUS, RECORDINGS], VERSION, "finetuning", "pytorch", skips=skipped_training)
def sinhala_listener(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """Two small CTC heads on Whisper's frozen encoder, each learnt from half of your clips, so that the audit
    can hear whether a clip says its text. It learns again only for a new speaker or much more speech."""
    yield from (sources := observe_audit_sources(pipeline))
    build, reused = _build(pipeline)
    yield materialization(build, reused, _describe(build), *sources)


def current_listener(context: dg.AssetExecutionContext, run: Run) -> Generator[Any, None, Build]:
    """Returns the run's listener. In a run that has no step for it, it is brought up to date first."""
    if LISTENER in run.store.runs.read(run.id).builds:
        return run.input(LISTENER)
    build, reused = _build(run)
    yield from (sources := observe_audit_sources(run))
    yield materialization_by_another_step(materialization(build, reused, _describe(build), *sources), VERSION)
    yield from run_checks(context, run, LISTENER, CHECKS)
    return build


def _build(run: Run) -> tuple[Build, bool]:
    store, settings = run.store, with_recordings(run.store, run.settings)
    rows, decided = read_rows(store, settings)
    lessons = plan_lessons(
        [row for row in measure_rows(rows, store, settings) if not is_left_out(row, decided)]
    )
    encoder = find_encoder(store, settings.listener) if is_enough(lessons) else None
    if encoder and encoder.notice:
        log.warning(run.notice(encoder.notice))
    recipe = {
        "encoder": encoder.identity if encoder else None,
        "lessons": sha256_json([*map(astuple, lessons)]),
    }
    plan = _plan_that_serves(store, recipe["encoder"], lessons) or BuildPlan(LISTENER, VERSION, recipe, {})
    return run.build(lambda: plan, lambda folder: write_listener(folder, lessons, encoder))


def _plan_that_serves(store: Store, encoder: str | None, lessons: Collection[Lesson]) -> BuildPlan | None:
    for build in store.builds(LISTENER) if encoder else ():
        is_usable = not build.rehash() and (build.plan.version, build.plan.recipe["encoder"]) == (
            VERSION,
            encoder,
        )
        if (
            is_usable
            and build.manifest(ListenerManifest).skill == Skill.LEARNT
            and still_serve(read_lessons(build), lessons)
        ):
            return build.plan
    return None


def _describe(build: Build) -> Metadata:
    found = build.manifest(ListenerManifest)
    metadata: Metadata = {"result": str(found.skill), "minutes of speech": round(found.seconds / 60, 1)}
    if found.error_rate is not None:
        metadata |= {"features": found.features, "error rate": round(found.error_rate, 4)}
    return metadata
