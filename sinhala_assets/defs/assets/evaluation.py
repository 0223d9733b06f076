"""voice_evaluation: the converted model and some fine-tunes on the same held-out sentences."""

from pathlib import Path

import dagster as dg

from sinhala_assets.defs.runtime.metadata import Metadata, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, steps_of
from sinhala_assets.errors import UserError
from sinhala_assets.evaluate.comparison import compare
from sinhala_assets.files import log, stamp
from sinhala_assets.names import DATASET, EVALUATION, FINETUNED
from sinhala_assets.options import EvaluationOptions
from sinhala_assets.reports import evaluation_page
from sinhala_assets.reports.evaluation_page import EvaluationManifest, write_evaluation
from sinhala_assets.store import Build, BuildPlan
from sinhala_assets.train.models import choose_model, find_converted

VERSION = "2"


class EvaluationConfig(dg.Config, EvaluationOptions):
    pass


@dg.asset(
    deps=[FINETUNED, DATASET],
    kinds={"pytorch"},
    group_name="finetuning",
    code_version=VERSION,
    output_required=False,
)
def voice_evaluation(
    context: dg.AssetExecutionContext, config: EvaluationConfig, pipeline: Pipeline
) -> Events:
    """A page that plays held-out sentences from the converted model and each named fine-tune beside the real
    clip, with the held-out loss, the loss with shuffled text, and the character error rate if asked."""
    with pipeline.working(context):
        store, settings = pipeline.store, pipeline.settings
        tuned = [choose_model(store, settings, name) for name in dict.fromkeys(config.name or [""])]
        # The latest dataset may have been made for another fine-tune, with other speakers.
        own = store.find(DATASET, tuned[-1].origin.builds.get(DATASET))
        has_own = own and "validation/raw.arrow" in own.state.files and not own.rehash()
        dataset = own if own and has_own else pipeline.input(DATASET)
        if "validation/raw.arrow" not in dataset.state.files:
            if len(steps_of(context)) > 1:
                log.warning("Skipped %s, since no sentence is held out", EVALUATION)
                return
            raise UserError(
                dataset.folder, "holds out no sentence", "Raise `validation_share`, and fine-tune again"
            )
        if config.sentences < 1:
            raise UserError("`sentences`", f"is {config.sentences}", "Give at least 1")
        names, models = [model.name for model in tuned], [find_converted(store), *tuned]
        local = [path for path in (config.asr_model, config.vocoder) if path]
        recipe = config.model_dump() | {
            "name": [model.about for model in models],
            "weights": [model.save.sha256 for model in models],
            "stamps": [stamp(file) for path in local for file in (Path(path), *sorted(Path(path).glob("*")))],
            "seed": settings.seed,
        }
        finished = store.find(FINETUNED, settings.name if settings.name in names else names[-1])
        inputs = {DATASET: dataset.identity} | ({FINETUNED: finished.identity} if finished else {})
        build, reused = pipeline.build(
            lambda: BuildPlan(EVALUATION, VERSION, recipe, inputs),
            lambda folder: write_evaluation(folder, compare(store, settings, config, dataset, models)),
        )
        with store.lock():
            # It has no check, and only builds that passed are kept.
            build.state.passed = True
            build.save()
            store.prune(EVALUATION, settings.keep_builds)
        yield materialization(build, reused, _describe(pipeline, build))


def _describe(run: Run, build: Build) -> Metadata:
    manifest = build.manifest(EvaluationManifest)
    rows = {evaluation_page.label(score): evaluation_page.figures(score) for score in manifest.models}
    for label, figures in rows.items():
        run.notice(f"{label}: " + ", ".join(f"{name} {value}" for name, value in figures.items()))
    metadata: Metadata = {"notes": " ".join(map(run.notice, manifest.notes))} if manifest.notes else {}
    metadata |= {"page": build.path, "held-out clips": manifest.clips, "sentences spoken": manifest.sentences}
    if manifest.real_cer is not None:
        metadata["CER on the real clips"] = manifest.real_cer
        run.notice(f"The real clips: CER {manifest.real_cer:.1%}")
    run.notice(f"Listen: {build.path}")
    columns = ["model", *rows["converted"]]
    return metadata | {"models": table(columns, ((label, *row.values()) for label, row in rows.items()))}
