"""sinhala_listener: a speech recogniser that is learnt from the recordings that it will judge."""

from dataclasses import astuple
from typing import NamedTuple

import dagster as dg

from sinhala_assets.audit.clip_list import is_left_out
from sinhala_assets.audit.examples import (
    FEWEST_SECONDS,
    TrainingExample,
    choose_examples,
    is_enough,
    still_serve,
)
from sinhala_assets.audit.listening import ListenerManifest, Skill, read_examples, write_listener
from sinhala_assets.audit.rows import measure_rows, read_decisions
from sinhala_assets.defs.assets.segments import current_segments, skipped_training
from sinhala_assets.defs.runtime.checks import Check, checked_asset
from sinhala_assets.defs.runtime.metadata import Metadata, materialization
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run
from sinhala_assets.errors import UserError
from sinhala_assets.files import log, sha256_json
from sinhala_assets.hub.encoder import Encoder, find_encoder
from sinhala_assets.names import LISTENER, SEGMENTS
from sinhala_assets.segments.build import read_segments
from sinhala_assets.store import Build, BuildPlan, Verdict
from sinhala_assets.transcripts.utterance import Utterance

VERSION = "4"


class _Wanted(NamedTuple):
    plan: BuildPlan
    examples: dict[TrainingExample, Utterance]
    encoder: Encoder | None


def learnt_the_speech(run: Run, build: Build) -> Verdict:
    """It hears the phonemes of clips that it never saw well enough to tell one wrong word."""
    found = build.manifest(ListenerManifest)
    unheard = "The audit cannot hear whether a clip says its text"
    if found.skill == Skill.TOO_LITTLE_SPEECH:
        needs = f"needs {FEWEST_SECONDS // 60} minutes of speech in ten sentences or more"
        return Verdict.cannot_tell(f"the listener {needs}, and there are {found.seconds / 60:.1f}. {unheard}")
    figure = f"{found.error_rate:.1%} of the phonemes are misheard in clips that it never saw"
    if found.skill == Skill.TOO_MANY_ERRORS:
        return Verdict(False, f"{figure}. {unheard}. More speech of each speaker would help")
    if found.skill == Skill.TEXTS_UNRELATED:
        remedy = "Check that the transcripts are of these clips"
        return Verdict(False, f"{figure}, as if they had other texts. {remedy}")
    return Verdict(True, f"{figure}, with {found.features}")


CHECKS = [Check(learnt_the_speech, blocking=False)]


@checked_asset(CHECKS, [SEGMENTS], VERSION, "finetuning", "pytorch", skips=skipped_training)
def sinhala_listener(context: dg.AssetExecutionContext, pipeline: Pipeline) -> Events:
    """Two small CTC heads on Whisper's frozen encoder, each learnt from half of your clips, so that the audit
    can hear whether a clip says its text. It learns again only for a new speaker or much more speech."""
    segments = current_segments(pipeline)
    plan, examples, encoder = _wanted(pipeline, segments)
    if encoder and encoder.notice:
        log.warning(encoder.notice)
    build, reused = pipeline.build(lambda: plan, lambda folder: write_listener(folder, examples, encoder))
    found = build.manifest(ListenerManifest)
    metadata: Metadata = {"result": str(found.skill), "minutes of speech": round(found.seconds / 60, 1)}
    if found.error_rate is not None:
        metadata |= {"features": found.features, "error rate": round(found.error_rate, 4)}
    yield materialization(build, reused, metadata, segments)


def current_listener(run: Run, segments: Build) -> Build:
    """Returns the run's listener. It refuses one of an earlier run that cannot judge these segments."""
    build = run.input(LISTENER)
    if not run.has_made(build) and _wanted(run, segments).plan != build.plan:
        raise UserError(build.path, "was learnt from other recordings", run.store.remedy(LISTENER))
    return build


def _wanted(run: Run, segments: Build) -> _Wanted:
    """Its plan is that of an earlier listener, if one still serves."""
    rows = read_segments(segments)
    listed = read_decisions(rows, run.store, run.settings)
    usable = [row for row in measure_rows(rows, run.store, run.settings) if not is_left_out(row, listed)]
    examples = choose_examples(usable)
    encoder = find_encoder(run.store, run.settings.listener) if is_enough(examples) else None
    identity = encoder.identity if encoder else None
    for build in run.store.intact_builds(LISTENER):
        is_alike = (build.plan.version, build.plan.recipe["encoder"]) == (VERSION, identity)
        has_learnt = is_alike and build.manifest(ListenerManifest).skill == Skill.LEARNT
        if has_learnt and still_serve(read_examples(build), examples):
            return _Wanted(build.plan, examples, encoder)
    recipe = {"encoder": identity, "examples": sha256_json([*map(astuple, examples)])}
    return _Wanted(BuildPlan(LISTENER, VERSION, recipe, {}), examples, encoder)
