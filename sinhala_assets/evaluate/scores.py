"""Measures a model on held-out clips: its losses, and the speech that it gives for their texts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from sinhala_assets.audio.io import LONGEST, SAMPLE_RATE, resample
from sinhala_assets.errors import CircumstanceError, printable
from sinhala_assets.files import Progress
from sinhala_assets.listen.align import RATE
from sinhala_assets.listen.hearing import Hearing
from sinhala_assets.model.f5 import f5_module
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.options import DEFAULT_STEPS, Hardware, SpeechOptions
from sinhala_assets.speech.f5.reference import Reference
from sinhala_assets.speech.f5.sampler import Sampler, read_model_files
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import sentence_key
from sinhala_assets.text.verbalize import spoken_form
from sinhala_assets.train.models import SavedModel
from sinhala_assets.weights.source import Floats

Recogniser = Callable[[Floats], str]
# -50 dB of full scale, and one sample in a thousand.
_SILENT_RMS = 0.003
_CLIPPED_SHARE = 0.001
# f5-tts has pruned schedules for these.
_FEWER_STEPS = (7, 16)


@dataclass(frozen=True)
class Score:
    """`name` is None for the converted model. `silent` and `clipped` count the sentences that were spoken."""

    name: str | None
    update: int
    loss: float
    shuffled_loss: float
    silent: int
    clipped: int
    cer: float | None
    # The share of the phonemes that the listener mishears.
    error_rate: float | None = None
    # The same for each number of sampling steps that was tried.
    error_rates: dict[int, float] = field(default_factory=dict)
    sha256: str = ""


@dataclass(frozen=True)
class Heard:
    samples: Floats
    transcript: str | None
    hearing: Hearing | None = None

    @property
    def is_silent(self) -> bool:
        """Whether it is too quiet to be speech."""
        return bool(self.samples.std() < _SILENT_RMS)

    @property
    def is_clipped(self) -> bool:
        """Whether too many of its samples are at full scale."""
        return bool(np.mean(np.abs(self.samples) >= 0.999) > _CLIPPED_SHARE)


def load_recogniser(name: str, language: str = "si") -> Recogniser:
    """Loads any speech recogniser that transformers can, from the Hub or a folder."""
    from transformers import pipeline

    try:
        recognise = pipeline("automatic-speech-recognition", model=name)
    except Exception as error:  # the Hub, the config and the weights each raise their own kinds
        cause = f"does not load as a speech recogniser ({printable(' '.join(str(error).split()), 200)})"
        remedy = "Set `asr_model` to a Hub repository or a folder of one"
        raise CircumstanceError(name, cause, remedy) from None
    rate = recognise.feature_extractor.sampling_rate
    # Left to guess, a multilingual Whisper may write another language, or translate.
    is_multilingual = getattr(getattr(recognise.model, "generation_config", None), "is_multilingual", False)
    told = {"generate_kwargs": {"language": language, "task": "transcribe"}} if is_multilingual else {}
    return lambda samples: str(recognise(_for_a_recogniser(samples, rate), **told)["text"]).strip()


def _for_a_recogniser(samples: Floats, rate: int) -> Floats:
    return resample(samples, SAMPLE_RATE, rate)[: int(LONGEST * rate)]


@dataclass(frozen=True)
class Recognisers:
    """The user's recogniser and the corpus's own listener. Either may be absent."""

    recogniser: Recogniser | None = None
    listener: Callable[[Floats, str, str], Hearing] | None = None

    def hear(self, samples: Floats, text: str) -> Heard:
        """Has each recogniser that is there hear the samples."""
        transcript = self.recogniser(samples) if self.recogniser else None
        hearing = self.listener(_for_a_recogniser(samples, RATE), text, "") if self.listener else None
        return Heard(samples, transcript, hearing)


def listeners_error_rate(heard: list[Heard]) -> float | None:
    """Returns the phoneme error rate over all sentences, or None if there was no listener."""
    hearings = [one.hearing for one in heard if one.hearing]
    return sum(h.errors for h in hearings) / max(1, sum(h.phonemes for h in hearings)) if hearings else None


def character_error_rate(texts: list[str], heard: list[Heard]) -> float | None:
    """Returns the CER over all sentences, with numbers in words and no case, spaces or punctuation."""

    def plain(text: str) -> str:
        return sentence_key(spoken_form(normalize(text))).casefold()

    if any(one.transcript is None for one in heard):
        return None
    pairs = [(plain(text), plain(one.transcript or "")) for text, one in zip(texts, heard, strict=True)]
    return sum(Levenshtein.distance(*pair) for pair in pairs) / sum(len(text) for text, _ in pairs)


def evaluate(
    model: SavedModel,
    vocoder: Vocoder,
    held_out: tuple[Path, int],
    prompts: list[tuple[Reference, str]],
    options: SpeechOptions,
    recognisers: Recognisers,
) -> tuple[Score, list[Heard]]:
    """Measures a model's losses on a folder of clips in batches of so many frames, and has it speak."""
    f5_module("model")
    from sinhala_assets.train.batches import load_batches
    from sinhala_assets.train.loss import held_out_loss, with_other_texts

    files = read_model_files(model.folder, model.checkpoint.path, model.checkpoint.sha256)
    texts = [text for _, text in prompts]
    sampler = Sampler(files, vocoder, prompts[0][0], Hardware())
    requests = [(sampler.prepare(reference), text) for reference, text in prompts]

    def speak(steps: int, recognisers: Recognisers) -> list[Heard]:
        progress = Progress(f"Speaking with {model.name or model.about} in {steps} steps", len(texts))
        waves = sampler.sample(requests, replace(options, steps=steps))
        heard = []
        for wave, text in zip(waves, texts, strict=True):
            heard.append(recognisers.hear(wave, text))
            progress.advance(1)
        return heard

    usual_steps = options.steps or DEFAULT_STEPS
    heard = speak(usual_steps, recognisers)
    rates = {}
    if recognisers.listener and model.name:
        for steps in (steps for steps in _FEWER_STEPS if steps < usual_steps):
            rates[steps] = listeners_error_rate(speak(steps, Recognisers(None, recognisers.listener))) or 0
        rates[usual_steps] = listeners_error_rate(heard) or 0
    batches = load_batches(*held_out, sampler.model.vocab_char_map)
    shuffled = with_other_texts(batches, spare=sampler.tokens_of(prompts[0][0].text))
    score = Score(
        name=model.name,
        update=model.checkpoint.update,
        loss=held_out_loss(sampler.model, batches),
        shuffled_loss=held_out_loss(sampler.model, shuffled),
        silent=sum(one.is_silent for one in heard),
        clipped=sum(one.is_clipped for one in heard),
        cer=character_error_rate(texts, heard),
        error_rate=listeners_error_rate(heard),
        error_rates=rates,
        sha256=files.sha256,
    )
    return score, heard
