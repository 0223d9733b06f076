"""voice_evaluation: the converted model and some fine-tunes on the same held-out sentences."""

from dataclasses import dataclass
from pathlib import Path

import dagster as dg
from pydantic import Field

from sinhala_assets.corpus.audio import read_clip, resample
from sinhala_assets.corpus.judge import sentence_of
from sinhala_assets.defs.metadata import Metadata, materialization, table
from sinhala_assets.defs.run import Events, Run, steps_of
from sinhala_assets.errors import UserError
from sinhala_assets.f5 import choice
from sinhala_assets.f5.dataset import Example, read_split
from sinhala_assets.f5.evaluation import Score, character_error_rate, evaluate, hear, load_recogniser
from sinhala_assets.f5.reference import choose_reference, read_reference
from sinhala_assets.f5.sampler import Manner, most_letters
from sinhala_assets.f5.standin import NOTICE
from sinhala_assets.f5.start import own_held_out
from sinhala_assets.files import log, stamp, write_text
from sinhala_assets.names import DATASET, EVALUATION, FINETUNED
from sinhala_assets.reports import evaluation as reports
from sinhala_assets.settings import absolute, checked
from sinhala_assets.store.build import Build
from sinhala_assets.store.folder import Store
from sinhala_assets.store.records import Contents, Plan

VERSION = "1"


class EvaluationConfig(dg.Config):
    name: list[str] = Field(default=[], description="The fine-tunes; none for the last one trained.")
    asr_model: str = Field(default="", description="A speech recogniser for the character error rate.")
    sentences: int = Field(default=8, description="How many held-out sentences to speak.")
    steps: int = Field(default=32, description="Sampling steps.")
    vocoder: str = Field(default="", description="Vocos weights, if the snapshot carries none.")


@dataclass(frozen=True)
class EvaluationManifest(Contents):
    """The losses are over all `clips`, and the other measures over the `sentences` that were spoken."""

    clips: int
    sentences: int
    models: list[Score]
    real_cer: float | None
    notes: list[str]


@dg.asset(
    deps=[FINETUNED, DATASET],
    kinds={"pytorch"},
    group_name="finetuning",
    code_version=VERSION,
    output_required=False,
)
def voice_evaluation(
    context: dg.AssetExecutionContext, config: EvaluationConfig, pipeline: dg.ResourceParam[Run]
) -> Events:
    """A page that plays held-out sentences from the converted model and each named fine-tune beside the real
    clip, with the held-out loss, the loss with shuffled text, and the character error rate if asked."""
    with pipeline.working(context):
        store, settings = pipeline.store, pipeline.settings
        dataset = pipeline.input(DATASET)
        if "validation/raw.arrow" not in dataset.state.files:
            if len(steps_of(context)) > 1:
                log.warning("Skipped %s, since no sentence is held out", EVALUATION)
                return
            raise UserError(
                dataset.folder, "holds out no sentence", "Raise `validation_share`, and fine-tune again"
            )
        if config.sentences < 1:
            raise UserError("`sentences`", f"is {config.sentences}", "Give at least 1")
        names = config.name or [choice.default_name(store, settings.name) or settings.name]
        names = [
            checked({"name": name}, store.root, "the launchpad")["name"] for name in dict.fromkeys(names)
        ]
        models = [choice.converted_model(store), *(choice.finetuned_model(store, name) for name in names)]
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
            lambda: Plan(EVALUATION, VERSION, recipe, inputs),
            lambda folder: _write(folder, store, config, settings.seed, dataset, models),
        )
        with store.lock():
            # It has no check, and only builds that passed are kept.
            build.state.passed = True
            build.save()
            store.prune(EVALUATION, settings.keep_builds)
        yield materialization(build, reused, _describe(pipeline, build))


def _write(
    folder: Path,
    store: Store,
    config: EvaluationConfig,
    seed: int,
    dataset: Build,
    models: list[choice.Model],
) -> EvaluationManifest:
    held_out, manner = dataset.folder / "validation", Manner(steps=config.steps, seed=seed)
    examples, reference = read_split(held_out), read_reference(*choose_reference(dataset.folder))
    distinct = list({sentence_of(example.text): example for example in examples}.values())
    fitting = [example for example in distinct if len(example.text) <= most_letters(reference, 1)] or distinct
    spoken = fitting[:: max(1, len(fitting) // config.sentences)][: config.sentences]
    texts = [example.text for example in spoken]
    vocoders = [model.vocoder(store, absolute(config.vocoder, store.root)) for model in models]
    recogniser = load_recogniser(config.asr_model) if config.asr_model else None
    real = [hear(resample(*read_clip(example.clip)), recogniser) for example in spoken]
    results = [
        evaluate(model, vocoder, held_out, reference, texts, manner, recogniser)
        for model, vocoder in zip(models, vocoders, strict=True)
    ]
    notes = [NOTICE] if any(model.origin.stand_in for model in models) else []
    notes += filter(None, (_may_have_heard(model, distinct) for model in models[1:]))
    scores, real_cer = [score for score, _ in results], character_error_rate(texts, real)
    page = reports.page(texts, real, real_cer, results, len(examples), config.asr_model, notes)
    files = {"evaluation.html": write_text(folder / "evaluation.html", page)}
    return EvaluationManifest("evaluation.html", files, len(examples), len(spoken), scores, real_cer, notes)


def _may_have_heard(model: choice.Model, examples: list[Example]) -> str | None:
    own = own_held_out(model.folder)
    folder = own.folder if own else model.dataset and model.dataset.folder / "validation"
    unheard = {sentence_of(e.text) for e in read_split(folder)} if folder and folder.exists() else set()
    if count := sum(sentence_of(example.text) not in unheard for example in examples):
        return f"'{model.name}' did not hold out {count} of these sentences, so its figures may flatter it."
    return None


def _describe(run: Run, build: Build) -> Metadata:
    manifest = build.manifest(EvaluationManifest)
    rows = {reports.label(score): reports.figures(score) for score in manifest.models}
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
