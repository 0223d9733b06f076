"""Compares several models on the same held-out sentences."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import islice

from sinhala_assets.audio.io import read_clip, resample
from sinhala_assets.audit.listening import ListenerManifest, open_listener
from sinhala_assets.dataset.arrow import read_split
from sinhala_assets.evaluate.scores import (
    Heard,
    Recognisers,
    character_error_rate,
    evaluate,
    listeners_error_rate,
    load_recogniser,
)
from sinhala_assets.evaluate.verdict import EvaluationManifest
from sinhala_assets.export.reference_choice import choose_reference
from sinhala_assets.hub.encoder import Encoder, find_encoder
from sinhala_assets.names import MEL, STAND_IN_NOTICE
from sinhala_assets.options import EvaluationOptions, SpeechOptions
from sinhala_assets.settings import Settings, absolute
from sinhala_assets.speech.f5.reference import Reference, read_reference
from sinhala_assets.store import Build, Store
from sinhala_assets.store.trained_data import DatasetClip, list_clips
from sinhala_assets.text.parts import sentence_key
from sinhala_assets.train.finetune import VALIDATION_FRAMES, Finetune
from sinhala_assets.train.models import SavedModel, heard_speakers

PAGE = "evaluation.html"


@dataclass(frozen=True)
class Evaluation:
    """`real`, and each model's `speech`, have one entry for each of `texts`."""

    texts: list[str]
    real: list[Heard]
    speech: list[list[Heard]]
    manifest: EvaluationManifest


def compare(
    store: Store,
    settings: Settings,
    config: EvaluationOptions,
    dataset: Build,
    listener: Build | None,
    models: list[SavedModel],
) -> Evaluation:
    """Scores each model. A sentence is spoken in its own speaker's voice, if the last model knows it."""
    options = SpeechOptions(steps=config.steps, seed=settings.seed)
    own = Finetune(models[-1].folder).held_out()
    # The clips and batches that training measured on, so that a checkpoint has one loss everywhere.
    folder = own.folder if own else dataset.folder / "validation"
    frames = own.plan.recipe["frames"] if own else VALIDATION_FRAMES
    clips = [clip for clip in list_clips(dataset) if clip.held_out]
    speakers = heard_speakers(models[-1].clips)

    @cache
    def reference_of(speaker: str) -> Reference:
        clip, text, _ = choose_reference(store, settings, models[-1], speaker if speaker in speakers else "")
        return read_reference(clip, text)

    def fits(clip: DatasetClip) -> bool:
        return len(clip.text) <= reference_of(clip.speaker).most_letters(speed=1)

    sentences = list({sentence_key(clip.text): clip for clip in clips}.values())
    spoken = _spread(sentences, config.sentences, fits)
    texts = [clip.text for clip in spoken]
    prompts = [(reference_of(clip.speaker), clip.text) for clip in spoken]
    vocoders = [model.vocoder(store, absolute(config.vocoder, store.root)) for model in models]
    encoder = find_encoder(store, listener.manifest(ListenerManifest).features) if listener else Encoder(MEL)
    recogniser = load_recogniser(config.asr_model) if config.asr_model else None
    recognisers = Recognisers(recogniser, open_listener(listener, encoder) if listener else None)
    real = [
        recognisers.hear(resample(*read_clip(dataset.folder / clip.prepared)), clip.text) for clip in spoken
    ]
    results = [
        evaluate(model, vocoder, (folder, frames), prompts, options, recognisers)
        for model, vocoder in zip(models, vocoders, strict=True)
    ]
    notes = [STAND_IN_NOTICE] if any(model.origin.stand_in for model in models) else []
    notes += filter(None, dict.fromkeys(_may_have_heard(model, sentences) for model in models[1:]))
    scores, speech = map(list, zip(*results, strict=True))
    manifest = EvaluationManifest(
        main=PAGE,
        files={},
        clips=len(read_split(folder)),
        sentences=len(texts),
        models=scores,
        real_cer=character_error_rate(texts, real),
        notes=notes,
        real_error_rate=listeners_error_rate(real),
    )
    return Evaluation(texts, real, speech, manifest)


def _spread(clips: list[DatasetClip], count: int, fits: Callable[[DatasetClip], bool]) -> list[DatasetClip]:
    """Takes a clip of each speaker in turn, and one that does not fit only if there is no other."""
    turns: Counter[str] = Counter()
    ranks = {}
    for clip in clips:
        ranks[clip] = turns[clip.speaker]
        turns[clip.speaker] += 1
    ordered = sorted(clips, key=ranks.__getitem__)
    return list(islice(filter(fits, ordered), count)) or ordered[:count]


def _may_have_heard(model: SavedModel, clips: list[DatasetClip]) -> str | None:
    heard = {sentence_key(clip.text) for clip in model.clips if not clip.held_out}
    if count := sum(sentence_key(clip.text) in heard for clip in clips):
        return f"'{model.name}' did not hold out {count} of these sentences, so its figures may flatter it."
    return None
