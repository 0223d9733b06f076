"""voice_evaluation: the converted model and some fine-tunes on the same held-out sentences."""

from pathlib import Path

import dagster as dg

from sinhala_assets.audit.listening import ListenerManifest, Skill
from sinhala_assets.defs.runtime.checks import Check, checked_asset
from sinhala_assets.defs.runtime.metadata import Metadata, link, materialization, table
from sinhala_assets.defs.runtime.run import Events, Pipeline, Run, steps_of
from sinhala_assets.errors import UserError
from sinhala_assets.evaluate.comparison import compare
from sinhala_assets.evaluate.verdict import EvaluationManifest
from sinhala_assets.files import log, stamp
from sinhala_assets.names import AUDIT, DATASET, EVALUATION, FINETUNED, LISTENER
from sinhala_assets.options import EvaluationOptions
from sinhala_assets.reports.evaluation_page import figures_by_model, write_evaluation
from sinhala_assets.store import Build, BuildPlan, Store, Verdict
from sinhala_assets.train.checkpoints import name_of_checkpoint
from sinhala_assets.train.finetune import Finetune
from sinhala_assets.train.models import SavedModel, choose_model, find_converted

VERSION = "5"


class EvaluationConfig(dg.Config, EvaluationOptions):
    pass


def intelligible(run: Run, build: Build) -> Verdict:
    """The best checkpoint uses its text, and the listener does not hear it far worse than the real clips."""
    return build.manifest(EvaluationManifest).verdict


def _skipped(context: dg.AssetExecutionContext, run: Run, config: EvaluationConfig) -> list[str]:
    if len(steps_of(context)) == 1 or _holds_out(run.store.find(DATASET, run.keys().get(DATASET))):
        return []
    log.warning("Skipped %s, since no sentence is held out", EVALUATION)
    return [EVALUATION]


def _holds_out(dataset: Build | None) -> bool:
    return bool(dataset and "validation/raw.arrow" in dataset.state.files)


CHECKS = [Check(intelligible, blocking=False)]


@checked_asset(CHECKS, [FINETUNED, DATASET, LISTENER], VERSION, "finetuning", "pytorch", skips=_skipped)
def voice_evaluation(
    context: dg.AssetExecutionContext, pipeline: Pipeline, config: EvaluationConfig
) -> Events:
    """A page that plays held-out sentences from the converted model and each checkpoint beside the real clip,
    with the held-out loss, the loss with shuffled text, the listener's error rate and a verdict."""
    store = pipeline.store
    settings = pipeline.settings
    if config.sentences < 1:
        raise UserError("`sentences`", f"is {config.sentences}", "Give at least 1")
    names = dict.fromkeys(config.name or [""])
    updates = list(dict.fromkeys(config.update))
    found = (model for name in names for model in _checkpoints_of(pipeline, name, updates))
    tuned = list({model.about: model for model in found}.values())
    # The latest dataset may have been made for another fine-tune, with other speakers.
    own = store.find_intact(DATASET, tuned[-1].origin.builds.get(DATASET))
    dataset = own if own and _holds_out(own) else pipeline.input(DATASET)
    if not _holds_out(dataset):
        remedy = "Raise `validation_share`, and fine-tune again"
        raise UserError(dataset.folder, "holds out no sentence", remedy)
    models = [find_converted(store), *tuned]
    listener = _listener_for(store, dataset)
    local = [path for path in (config.asr_model, config.vocoder) if path]
    recipe = config.model_dump() | {
        "name": [model.about for model in models],
        "weights": [model.checkpoint.sha256 for model in models],
        "stamps": [stamp(file) for path in local for file in (Path(path), *sorted(Path(path).glob("*")))],
        "seed": settings.seed,
    }
    is_named = any(model.name == settings.name for model in tuned)
    finished = store.find(FINETUNED, settings.name if is_named else tuned[-1].name)
    inputs = {build.asset: build.identity for build in (dataset, finished, listener) if build}

    def write(folder: Path) -> EvaluationManifest:
        measured = compare(store, settings, config, dataset, listener, models)
        return write_evaluation(folder, measured, config.asr_model)

    build, reused = pipeline.build(lambda: BuildPlan(EVALUATION, VERSION, recipe, inputs), write)
    yield materialization(build, reused, _describe(pipeline, build))


def _checkpoints_of(run: Run, name: str, updates: list[int]) -> list[SavedModel]:
    """With no `updates`, every checkpoint of the fine-tune that is intact."""
    if not updates:
        best = choose_model(run.store, run.settings, name)
        name = best.name or name
        updates = sorted({saved.update for saved in Finetune(best.folder).checkpoints() if saved.is_intact()})
    return [choose_model(run.store, run.settings, name, update) for update in updates]


def _listener_for(store: Store, dataset: Build) -> Build | None:
    """Finds the listener that audited a dataset, or else the latest one that has learnt any speech."""
    audit = store.input_of(dataset, AUDIT)
    own = audit and store.input_of(audit, LISTENER)
    intact = (build for build in ([own] if own else store.builds(LISTENER)) if not build.rehash())
    return next((build for build in intact if build.manifest(ListenerManifest).skill == Skill.LEARNT), None)


def _describe(run: Run, build: Build) -> Metadata:
    manifest = build.manifest(EvaluationManifest)
    rows = figures_by_model(manifest)
    for label, figures in rows.items():
        run.result(f"{label}: " + ", ".join(f"{name} {value}" for name, value in figures.items()))
    best = manifest.best
    verdict = manifest.verdict
    # The summary of a command shows a check that warns by itself.
    metadata: Metadata = {"result": run.result(verdict.message) if verdict.passed else verdict.message}
    metadata |= {"notes": " ".join(map(run.result, manifest.notes))} if manifest.notes else {}
    metadata["listen"] = link(run, "evaluation", build=build.key)
    metadata["try it"] = link(run, "try", voice=name_of_checkpoint(best.name or "", best.update))
    metadata |= {"page": build.path, "held-out clips": manifest.clips, "sentences spoken": manifest.sentences}
    if manifest.real_cer is not None:
        metadata["CER on the real clips"] = manifest.real_cer
        run.result(f"The real clips: CER {manifest.real_cer:.1%}")
    run.result(f"Listen: {build.path}")
    columns = ["model", *rows["converted"]]
    return metadata | {"models": table(columns, ((label, *row.values()) for label, row in rows.items()))}
