"""Compares several models on the same held-out sentences."""

from dataclasses import dataclass

from sinhala_assets.audio import read_clip, resample
from sinhala_assets.corpus.arrow import Example, read_split
from sinhala_assets.evaluate.scores import Heard, Score, character_error_rate, evaluate, hear, load_recogniser
from sinhala_assets.names import STAND_IN_NOTICE
from sinhala_assets.options import EvaluationOptions, SamplingOptions
from sinhala_assets.settings import absolute
from sinhala_assets.speech.choice import choose_reference
from sinhala_assets.speech.reference import read_reference
from sinhala_assets.speech.sampler import most_letters
from sinhala_assets.store import Build, Store
from sinhala_assets.text.parts import sentence_of
from sinhala_assets.train.models import SavedModel
from sinhala_assets.train.start import own_held_out


@dataclass(frozen=True)
class Evaluation:
    """The losses are over all `clips`. `real` and each result have one entry for each of `texts`."""

    texts: list[str]
    real: list[Heard]
    results: list[tuple[Score, list[Heard]]]
    clips: int
    real_cer: float | None
    asr_model: str
    notes: list[str]


def compare(
    store: Store, config: EvaluationOptions, seed: int, dataset: Build, models: list[SavedModel]
) -> Evaluation:
    held_out, options = dataset.folder / "validation", SamplingOptions(steps=config.steps, seed=seed)
    examples, reference = read_split(held_out), read_reference(*choose_reference(dataset.folder))
    distinct = list({sentence_of(example.text): example for example in examples}.values())
    fitting = [example for example in distinct if len(example.text) <= most_letters(reference, 1)] or distinct
    spoken = fitting[:: max(1, len(fitting) // config.sentences)][: config.sentences]
    texts = [example.text for example in spoken]
    vocoders = [model.vocoder(store, absolute(config.vocoder, store.root)) for model in models]
    recogniser = load_recogniser(config.asr_model) if config.asr_model else None
    real = [hear(resample(*read_clip(example.clip)), recogniser) for example in spoken]
    results = [
        evaluate(model, vocoder, held_out, reference, texts, options, recogniser)
        for model, vocoder in zip(models, vocoders, strict=True)
    ]
    notes = [STAND_IN_NOTICE] if any(model.origin.stand_in for model in models) else []
    notes += filter(None, (_may_have_heard(model, distinct) for model in models[1:]))
    real_cer = character_error_rate(texts, real)
    return Evaluation(texts, real, results, len(examples), real_cer, config.asr_model, notes)


def _may_have_heard(model: SavedModel, examples: list[Example]) -> str | None:
    own = own_held_out(model.folder)
    folder = own.folder if own else model.dataset and model.dataset.folder / "validation"
    unheard = {sentence_of(e.text) for e in read_split(folder)} if folder and folder.exists() else set()
    if count := sum(sentence_of(example.text) not in unheard for example in examples):
        return f"'{model.name}' did not hold out {count} of these sentences, so its figures may flatter it."
    return None
