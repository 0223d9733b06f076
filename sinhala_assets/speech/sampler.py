"""Samples one part of a text at a time with f5-tts's sampler, and joins the parts."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from sinhala_assets.audio import SAMPLE_RATE
from sinhala_assets.errors import UserError
from sinhala_assets.model.architecture import Architecture
from sinhala_assets.model.f5 import build_model, f5_module
from sinhala_assets.model.vocoder import Vocoder
from sinhala_assets.options import SamplingOptions
from sinhala_assets.speech.reference import Reference
from sinhala_assets.text.parts import letters
from sinhala_assets.weights.source import Floats

# f5-tts samples at most about 22 s at a time, the reference included.
_WINDOW_SECONDS = 22
# Silence after the reference, and the time that any utterance takes to start and to end.
_GAP_SECONDS, _EDGE_SECONDS = 0.1, 0.3
_CROSS_FADE, _FADE = int(0.15 * SAMPLE_RATE), int(0.02 * SAMPLE_RATE)


def seconds_for(text: str, reference: Reference, speed: float) -> float:
    """Estimates how long a text takes. f5-tts's own estimate counts bytes, and slows very short texts."""
    return (letters(text) / reference.pace + _EDGE_SECONDS) / speed


def most_letters(reference: Reference, speed: float) -> int:
    left = _WINDOW_SECONDS - reference.seconds - _GAP_SECONDS
    return max(8, int((left * speed - _EDGE_SECONDS) * reference.pace))


class Sampler:
    def __init__(
        self, weights: Path, architecture: Architecture, tokens: list[str], vocoder: Vocoder
    ) -> None:
        self._infer, self._weights = f5_module("infer.utils_infer"), weights
        import torch

        with torch.random.fork_rng([]):
            model = build_model(architecture, len(tokens), {token: at for at, token in enumerate(tokens)})
            self._vocoder = vocoder.load().to(self._infer.device)
        # f5-tts's load_model rounds the weights to float16 on a GPU, in which IndicF5 gives noise.
        self.model = self._infer.load_checkpoint(model, str(weights), self._infer.device, dtype=torch.float32)

    def sample(self, reference: Reference, text: str, options: SamplingOptions, number: int) -> Floats:
        import torch

        audio = np.pad(reference.samples, (0, int(_GAP_SECONDS * SAMPLE_RATE)))
        # f5-tts joins the two texts, and adds a space only after ASCII.
        said = reference.text + ("" if reference.text[-1] in ".!?" else ".")
        with torch.random.fork_rng([0] if self.model.device.type == "cuda" else []):
            torch.manual_seed((options.seed + number) % (1 << 63))
            # Streaming keeps the work in this thread, where Ctrl-C stops it.
            ((wave, _),) = self._infer.infer_batch_process(
                (torch.from_numpy(audio)[None], SAMPLE_RATE), said, [text], self.model, self._vocoder,
                progress=None, nfe_step=options.steps, cfg_strength=options.cfg, device=self._infer.device,
                fix_duration=len(audio) / SAMPLE_RATE + seconds_for(text, reference, options.speed),
                streaming=True, chunk_size=sys.maxsize,
            )  # fmt: skip
        if not np.isfinite(wave).all():
            remedy = "Fine-tune with a lower `learning_rate`"
            raise UserError(self._weights, "gave audio that is not finite", remedy)
        return np.asarray(wave, np.float32)


def join(parts: Iterable[tuple[Floats, float]]) -> Iterator[Floats]:
    """Joins parts, each given with the pause before it. Without a pause they are cross-faded."""
    tail = np.zeros(0, np.float32)
    for wave, pause in parts:
        overlap = min(len(tail), len(wave) // 2, _FADE if pause else _CROSS_FADE)
        rising = np.linspace(0, 1, overlap, dtype=np.float32)
        ending, opening = tail[len(tail) - overlap :] * rising[::-1], wave[:overlap] * rising
        yield tail[: len(tail) - overlap]
        if pause:
            yield np.concatenate([ending, np.zeros(int(pause * SAMPLE_RATE), np.float32), opening])
        else:
            yield ending + opening
        held = max(overlap, len(wave) - _CROSS_FADE)
        yield wave[overlap:held]
        tail = wave[held:]
    yield tail
